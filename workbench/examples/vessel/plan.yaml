title: Vessel tracking, with run-time monitors
scope: >-
  An underwater vehicle fixes a surface vessel every 15 s by range and bearing, and an LSTM estimates the vessel's
  position from the last nine fixes. Monitors that have seen only healthy runs must notice when the fixes go wrong.
  The last requirement is about a badly calibrated monitor, and is meant to fail: it is waived.
hazards:
  H-1: A wrong fix misleads the tracker, and nobody is told.
  H-2: Needless alarms teach the operator to ignore the monitor.
models:
  tracker:
    path: tracker.onnx
    description: An LSTM of 8 cells, with each window standardised inside the model.
    inputs: [{name: fix, unit: m, size: 18}]
    outputs: [{name: x_est, unit: m}, {name: y_est, unit: m}]
data:
  unseen.csv:
    origin: simulated
    description: 120 survey runs and 30 homing runs, with Pareto noise on range and bearing.
  homing.csv:
    origin: simulated
    description: One more homing run.
  windows.csv:
    origin: simulated
    description: Ten windows of that homing run.
requirements:
  - id: MON-1
    text: The monitor detects nine in ten of each kind of fault, and alarms on at most 8% of healthy spans.
    hazard: [H-1, H-2]
    monitor:
      monitor: forecaster.zip
      runs: unseen.csv
      faults: &faults [zero, dropout, {kind: outlier, size: outlier_size}]
      positions: 1000
      require: detection_rate >= 90% and false_alarm_rate <= 8%
  - id: MON-2
    text: For comparison, the paper's classifier of two error bands.
    monitor: {monitor: paper-2.zip, runs: unseen.csv, faults: *faults}
  - id: MON-3
    text: For comparison, the paper's classifier of ten error bands.
    monitor: {monitor: paper-10.zip, runs: unseen.csv, faults: *faults}
  - id: MON-4
    text: For comparison, the paper's autoencoder.
    monitor: {monitor: paper-autoencoder.zip, runs: unseen.csv, faults: *faults}
  - id: MON-5
    text: On the homing run, no alarm lasts longer than a minute.
    hazard: H-2
    monitor_run:
      monitor: forecaster.zip
      runs: homing.csv
      formula: always eventually[0, 1min] (alarm <= 0.5)
  - id: MON-6
    text: A metre of noise on every fix does not change the decision of the two-band classifier.
    hazard: H-2
    monitor_stability: {monitor: paper-2.zip, runs: homing.csv, noise: 1, windows: 10}
  - id: MON-7
    text: A metre of noise on every fix moves the tracker's estimate by at most 10 m.
    hazard: H-1
    robustness: {data: windows.csv, radius: 1, tolerance: 10, search_up_to: 0}
  - id: MON-8
    text: While homing, a fix that is from 1.5 to 10 km off always raises an alarm.
    hazard: H-1
    monitor_detection: {monitor: forecaster.zip, runs: homing.csv, size: 1500, up_to: 10000, windows: 10}
  - id: MON-9
    text: The same, decided by the SMT solver.
    hazard: H-1
    monitor_detection: {monitor: forecaster.zip, runs: homing.csv, size: 1500, up_to: 10000, windows: 2, method: smt}
  - id: MON-10
    text: >-
      At a range of up to 500 m, whatever the newest fix reads within 20 km, a silent monitor means an estimate within
      250 m on each axis.
    hazard: H-1
    monitor_safety:
      monitor: forecaster.zip
      runs: unseen.csv
      fault: 20000
      given: range <= 500
      then: abs(x_est - x_true) <= 250 and abs(y_est - y_true) <= 250
      windows: 12
      alarms_at_most: 5%
  - id: MON-11
    text: The same for a monitor that was calibrated on logs with lost fixes.
    hazard: H-1
    monitor_safety:
      monitor: broken.zip
      runs: unseen.csv
      fault: 20000
      given: range <= 500
      then: abs(x_est - x_true) <= 250 and abs(y_est - y_true) <= 250
      windows: 12
      alarms_at_most: 5%
