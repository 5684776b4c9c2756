"""What a file's suffix says of its format."""

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
NOT_READ = {
    ".dic": "is a SEER*Stat dictionary. Name the data file beside it",
    ".zip": "is an archive. Unpack it first",
    **dict.fromkeys((".rds", ".rda", ".rdata"), "is an R file. Save the table with write.csv()"),
    **dict.fromkeys((".json", ".jsonl", ".pkl", ".pickle"), "is not a table. Save it as CSV"),
}
