"""Compiles a small FMI 2 co-simulation unit: a tank whose level follows `inflow - leak * level`."""

import subprocess
import zipfile
from pathlib import Path

import fmpy

DESCRIPTION = """<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="tank" guid="tank">
  <CoSimulation modelIdentifier="tank" canHandleVariableCommunicationStepSize="true"/>
  <DefaultExperiment startTime="0" stopTime="2" stepSize="0.1"/>
  <ModelVariables>
    <ScalarVariable name="level" valueReference="0" causality="output" initial="exact">
      <Real start="0"/>
    </ScalarVariable>
    <ScalarVariable name="inflow" valueReference="1" causality="input"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="leak" valueReference="2" causality="parameter" variability="fixed">
      <Real start="1"/>
    </ScalarVariable>
  </ModelVariables>
  <ModelStructure><Outputs><Unknown index="1"/></Outputs></ModelStructure>
</fmiModelDescription>
"""
SOURCE = """
#include <math.h>
#include <stdlib.h>
const char *fmi2GetTypesPlatform(void) { return "default"; }
const char *fmi2GetVersion(void) { return "2.0"; }
void *fmi2Instantiate() { double *v = calloc(3, sizeof *v); v[2] = 1; return v; }
void fmi2FreeInstance(void *v) { free(v); }
int fmi2GetReal(double *v, unsigned *at, size_t n, double *x) { while (n--) x[n] = v[at[n]]; return 0; }
int fmi2SetReal(double *v, unsigned *at, size_t n, double *x) { while (n--) v[at[n]] = x[n]; return 0; }
int fmi2DoStep(double *v, double time, double step, int final) {
    v[0] = v[1] / v[2] + (v[0] - v[1] / v[2]) * exp(-v[2] * step);
    return 0;
}
"""
IDLE = """SetDebugLogging SetupExperiment EnterInitializationMode ExitInitializationMode Terminate Reset GetInteger
GetBoolean GetString SetInteger SetBoolean SetString GetFMUstate SetFMUstate FreeFMUstate SerializedFMUstateSize
SerializeFMUstate DeSerializeFMUstate GetDirectionalDerivative SetRealInputDerivatives GetRealOutputDerivatives
CancelStep GetStatus GetRealStatus GetIntegerStatus GetBooleanStatus GetStringStatus"""


def build_tank(folder: Path) -> Path:
    source = SOURCE + "".join(f"int fmi2{name}() {{ return 0; }}\n" for name in IDLE.split())
    library = folder / f"tank{fmpy.sharedLibraryExtension}"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, "-lm"], input=source, text=True, check=True)
    with zipfile.ZipFile(folder / "tank.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", DESCRIPTION)
        archive.write(library, f"binaries/{fmpy.platform}/{library.name}")
    return folder / "tank.fmu"
