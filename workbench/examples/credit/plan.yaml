title: Credit risk, from boosted trees with categories
scope: >-
  A pipeline of an imputer, one-hot encoders and 60 boosted trees gives the probability that a loan defaults. It takes
  a column for each field of an application. The applications are simulated.
hazards:
  H-1: An applicant is refused for something that speaks in their favour.
  H-2: Applicants are treated differently by gender, or by how they applied.
  H-3: Loans are priced on probabilities that are wrong.
models:
  risk:
    path: risk.onnx
    description: Trained on 20,000 simulated applications, with monotone constraints.
    outputs: probabilities
    classes: [repaid, default]
domain:
  income: {range: [10, 200], missing: true}
  debt_ratio: [0, 1]
  years_employed: [0, 40]
  late_payments: {range: [0, 6], integer: true}
  housing: {values: [own, mortgage, rent]}
  channel: {values: [branch, web]}
  gender: {values: [female, male]}
data:
  test.csv:
    origin: simulated
    description: 8,000 other applications from the same simulation, in which one income in twenty is missing.
requirements:
  - id: CR-1
    text: More debt or more late payments never lower the risk; more income or a longer employment never raise it.
    hazard: H-1
    monotonic:
      output: default
      increasing_in: [debt_ratio, late_payments]
      decreasing_in: [income, years_employed]
  - id: CR-2
    text: A home owner with little debt and no late payment is never refused, even with no stated income.
    hazard: H-1
    property:
      given: housing == "own" and debt_ratio <= 0.3 and late_payments == 0
      then: default < 0.5
  - id: CR-3
    text: Gender alone never changes a decision.
    hazard: H-2
    independence: {input: gender}
  - id: CR-4
    text: The channel alone never moves the probability by more than 0.05.
    hazard: H-2
    independence: {input: channel, tolerance: 0.05}
  - id: CR-5
    text: Women and men are refused equally often, to within 3 points.
    hazard: H-2
    fairness: {data: test.csv, label: default, protected: gender, require: demographic_parity_difference <= 3%}
  - id: CR-6
    text: The probabilities are calibrated, and rank defaults above repayments.
    hazard: H-3
    evaluation: {data: test.csv, label: default, slices: [housing], require: ece <= 0.04 and roc_auc >= 0.72}
