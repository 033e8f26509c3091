title: Pitch control, with a faulty angle-of-attack sensor
scope: >-
  The flight recorder has the commanded elevator angle and the pitch. A trim system that believes a wrong angle of
  attack moves the elevator without the recorder's knowledge, and the autopilot hides it from the pitch.
hazards:
  H-1: The trim system pushes the nose down against the autopilot.
data:
  calibration.csv:
    origin: simulated
    description: A linear airframe under PID control; coefficients vary by 2% between runs, pitch noise is 0.002 rad.
  healthy.csv:
    origin: simulated
    description: Other healthy runs of the same simulation.
  faulty.csv:
    origin: simulated
    description: The same, with an error of 0.2 to 0.9 rad in the angle of attack.
  faulty_logged.csv:
    origin: simulated
    description: The same faults, with the true elevator angle in the log.
requirements:
  - id: AIR-1
    text: Every sensor fault is detected within 2 s, and at most 15% of healthy flights raise an alarm.
    hazard: H-1
    conformance:
      physics: physics.yaml
      calibration: calibration.csv
      traces: [faulty.csv, healthy.csv]
      fault: fault
      require: missed <= 0 and longest_delay <= 2 and false_alarm_rate <= 15%
  - id: AIR-2
    text: >-
      A negative control. With the true elevator angle in the log, the airframe obeys its equations, so the same
      faults raise no more alarms than chance does.
    conformance:
      physics: physics.yaml
      calibration: calibration.csv
      traces: faulty_logged.csv
      fault: fault
      require: detection_rate <= 60%
