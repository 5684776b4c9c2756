# The study of "Fair and Interpretable Models for Survival Analysis" (Rahman and Purushotham,
# KDD 2022). docs/configuration.md describes every key.

seeds: [0, 1, 2, 3, 4]  # each gives its own split and its own starting weights
device: auto  # auto, cpu or cuda
seer_export: null  # your SEER*Stat case listing; it then takes the simulated cohort's place

min_group: 10  # for your own data: nothing outside work/ rests on fewer patients
missing: fill  # as in the paper; `model` gives your own data's missing values terms of their own
age_cut: 65
split: {validation: 0.16, test: 0.20}
horizon_quantiles: [0.25, 0.5, 0.75]  # of the observed training times
alpha: 0.01  # the scale of distances in the fairness measures

targets:
  engine: auto  # prodlim where R is present and the rows are few enough, else the built-in one
  prodlim_max_rows: 20000
  weight_floor: 0.05  # the least chance of staying uncensored that a weight may divide by

cohorts:
  flchain:
    censoring: {events: 500, added: 500, induced: 250, seed: 0}
  support:
    censoring: {events: 1000, added: 500, induced: 500, seed: 0}
  seer_simulated:
    simulation: {rows: 25319, seed: 0, dependent_censoring: 0}
    censoring: {events: 500, added: 500, induced: 250, seed: 0}
  support_baseline: {}
  seer_public: {}

settings:
  - increment_all
  - increment_majority
  - increment_minority
  - induced_majority
  - induced_minority
  - uncensored
censoring_models: [FCPH, FDCPH, FIDP, FIPNAM, FIDPipcw, FIPNAMipcw]  # those of Tables 3 and 4

models:
  CPH: {network: linear, loss: cox, ties: breslow, solver: scikit-survival, ridge: 0.1}
  DCPH:
    <<: &plain {learning_rate: 0.01, batch_size: 128, max_epochs: 5000, patience: 50}
    network: mlp
    hidden: [32, 32]
    dropout: 0.1
    loss: cox
    ties: breslow
  DNNSurv: {<<: *plain, network: mlp, hidden: [8], loss: interval}
  PseudoNAM: {<<: *plain, network: additive, hidden: [128, 64, 32], targets: jackknife}
  FCPH:
    <<: &fair
      fairness_weight: 0.1
      alpha: 0.01
      learning_rate: 0.01
      batch_size: 128
      max_epochs: 100
      patience: 10
    network: linear
    loss: cox
    ties: breslow
    penalty: hazard_individual
  FDCPH:
    <<: *fair
    network: mlp
    hidden: [32, 32]
    dropout: 0.1
    loss: cox
    ties: breslow
    penalty: hazard_individual
  FIDP: &fidp
    <<: *fair
    network: mlp
    hidden: [128, 64, 64, 32, 32]
    activation: selu
    dropout: 0.4
    targets: jackknife
    penalty: individual
  FIPNAM: &fipnam
    <<: *fair
    network: additive
    hidden: [128, 64, 32]
    targets: jackknife
    penalty: individual
  FIDPipcw: {<<: *fidp, weighting: censoring}
  FIPNAMipcw: {<<: *fipnam, weighting: censoring}

figure1:
  cohorts: [support, seer_simulated]
  plain: DNNSurv
  fair: FIDP
  horizons: 19  # at even quantiles of the observed training times

figure2:
  plain: PseudoNAM
  fair: FIPNAM
  members: 20
  panels:
    support: {penalty: group, grouped_by: [sex, race], covariates: [sex, race]}
    flchain: {penalty: individual, grouped_by: [sex], covariates: [age, sex]}

# What the paper's words are taken to mean when its claims are checked.
claims:
  similar_measure: 0.02  # two measures within this much are "similar"
  similar_curve: 0.05  # likewise two survival curves
  similar_share: 0.2  # groups' fairness is "similar" within this share of the largest
  generally: 0.5  # more than this share of cases
  almost_every: 0.9

# Appendix A.3, run by `equisurv reproduce -- tune`.
tuning:
  cohorts: [flchain, support]
  models: [FIDP, FIPNAM]
  fairness_weights: [0, 0.01, 0.1, 0.3, 1]
  alphas: [0.1, 0.01, 0.001]
  tolerance: 0.005  # how much C-index, Brier score or AUC the choice may give up

# Beyond the paper: every mitigation, on the same splits. `cohorts: []` turns it off.
trade_off:
  cohorts: [flchain, support, seer_simulated, support_baseline, seer_public]
  plain: &network
    hidden: [64, 32]
    dropout: 0.1
    learning_rate: 0.003
    averaging: 0.99
    rows_per_epoch: 25000
    patience: 5
  ensemble: {<<: *network, network: combined, ranking: 0.1, n_members: 5}
  additive:
    network: additive
    hidden: [32, 16]
    averaging: 0.99
    rows_per_epoch: 25000
    patience: 5
    ranking: 0.1
    n_members: 3
  in_training:  # the weights to try, on the plain network
    individual: [0.05, 0.1, 0.2]
    group: [0.03, 0.1, 0.3]
    censoring_individual: [0.3, 1, 2]
    censoring_group: [1, 3, 6]
    balanced: []
    group_dro: []
    chi_square: [0.003, 0.02, 0.1]
    equal_odds_means: [0.05, 0.15, 0.4]
    equal_odds_mmd: [0.02, 0.05, 0.09]
    equal_odds_adversary: [0.05, 0.12, 0.25]
    representation_adversary: [0.02, 0.05, 0.15]
  after_training:  # the weights to try, on the ensemble
    rank_map: [0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.21, 0.25, 0.3]
    shrinkage: [0.1, 0.2, 0.3, 0.45, 0.6]
    group_shift: [0.25, 0.5, 1]
    recalibration: []
    multicalibration: []
  budgets: ["f_i:brier=0.005", "probabilistic_equal_odds:brier=0.005", worst_brier]
  stress_tests: [shift_year, shift_shortcut, label_bias]
  moves: [flchain_later, support_cancer, support_chronic, support_coma, rotterdam_gbsg]
  stress_horizons: [1000, 2000, 3000]
  dependent_censoring: {rows: 20000, strength: 1, horizon: 48}

# What `--quick` keeps: these cohorts, the first seed and a few epochs.
trial:
  cohorts: [flchain]
  settings: [increment_minority, induced_majority]
  max_epochs: 3
  members: 3
  in_training: [equal_odds_means]
  stress_tests: [label_bias]
  moves: [flchain_later]
  draws: 100
