# The chest X-ray study of Zhang's lecture, "Algorithmic Fairness in ML for Healthcare" (2023):
#
#     equisurv run FOLDER --config chest_xrays --external OTHER_FOLDER --fine-tune --out DIR
#
# docs/images.md explains it. The command's options override what is here.
format: 2
kind: own
encoder: densenet121.tv_in1k
cohorts:
  cohort:
    file:
      label: No Finding  # so a false positive is a missed diagnosis
      protected: [sex, "age:40,60,80", race]  # NIH's table has no race
      where: {view: [frontal]}
models:
  SplineLogistic: {}
  DeepPseudo: {}
audit: {threshold: f1}
trade_off:
  plain: {loss: logistic, hidden: [32], dropout: 0}
  ensemble: {loss: logistic, hidden: [32], dropout: 0, ranking: 0}
  in_training:
    balanced: []
    group_dro: []
    equal_odds_means: [0.15, 0.5, 1.5]
    equal_odds_mmd: [0.05, 0.15, 0.5]
    equal_odds_adversary: [0.15, 0.4, 1]
    representation_adversary: [0.05, 0.2, 0.8]
    group: [0.1, 0.3, 1]
    individual: [0.15, 0.3, 0.6]
    chi_square: [0.003, 0.02, 0.1]
  budgets: ["probabilistic_equal_odds:auc=0.01", worst_brier]
