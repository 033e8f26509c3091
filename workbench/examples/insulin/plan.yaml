title: Insulin delivery, with a blocked cartridge
scope: >-
  A pump logs the insulin that it commands and the meals that are announced, and a sensor measures glucose. The
  detector has seen only healthy runs, and must notice when the body does not get what the log says.
hazards:
  H-1: Insulin is held back and released later, which first raises glucose and then drops it.
data:
  calibration.csv:
    origin: simulated
    description: The nonlinear Bergman minimal model; coefficients vary by 2% between runs, sensor noise is 2 mg/dl.
  healthy.csv:
    origin: simulated
    description: Other healthy runs of the same simulation.
  faulty.csv:
    origin: simulated
    description: The same, with 20 to 80% of the bolus held back, and in half of the runs a meal that is not eaten.
requirements:
  - id: INS-1
    text: Every blockage is detected, half of them within 45 minutes, and at most one healthy meal in eight alarms.
    hazard: H-1
    conformance:
      physics: physics.yaml
      calibration: calibration.csv
      traces: [faulty.csv, healthy.csv]
      fault: fault
      require: missed <= 0 and median_delay <= 45 and false_alarm_rate <= 12.5%
  - id: INS-2
    text: In healthy runs, the mined insulin action never stays a quarter below its nominal 0.14 for half an hour.
    conformance:
      physics: physics.yaml
      calibration: calibration.csv
      traces: healthy.csv
      formula: always eventually[0, 30min] (p2 * p4 * G_b >= 0.105)
