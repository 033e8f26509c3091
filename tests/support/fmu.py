"""Compiles small Functional Mock-up Units: a tank whose level follows `inflow - leak * level`.

The unit gives up at the time `quits`. From the time `stalls`, it discards each step without giving up. It takes no
notice of a value for `deaf`. As a model-exchange unit, it raises `pulse` for a millisecond from time 0.53.
"""

import subprocess
import zipfile
from pathlib import Path

import fmpy

# Name, type, start and attributes, in the order of the value references.
VARIABLES = [
    ("level", "Real", 0, 'causality="output" initial="exact"'),
    ("inflow", "Real", 0, 'causality="input"'),
    ("leak", "Real", 1, 'causality="parameter" variability="fixed"'),
    ("quits", "Real", 999, 'causality="parameter" variability="fixed"'),
    ("stalls", "Real", 999, 'causality="parameter" variability="fixed"'),
    ("deaf", "Real", 0, 'causality="parameter" variability="fixed"'),
    ("guess", "Real", 0, 'initial="approx"'),
    ("pulse", "Real", None, ""),
    ("valves", "Integer", 1, 'causality="input" variability="discrete"'),
    ("rate", "Real", None, ""),
]
COMMON = """
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
enum { LEVEL, INFLOW, LEAK, QUITS, STALLS, DEAF, GUESS, PULSE, VALVES, RATE, NOW };
static void *create() {
    double *v = calloc(NOW + 1, sizeof *v);
    v[LEAK] = v[VALVES] = 1; v[QUITS] = v[STALLS] = 999;
    return v;
}
static bool advance(double *v, double time, double step) {
    double steady = v[VALVES] * v[INFLOW] / v[LEAK];
    v[NOW] = fmin(time + step, v[QUITS]);
    v[LEVEL] = steady + (v[LEVEL] - steady) * exp(-v[LEAK] * (v[NOW] - time));
    return time + step > v[QUITS];
}
#define ACCESS(get, set, type) \\
    int get(double *v, unsigned *at, size_t n, type *x) { while (n--) x[n] = v[at[n]]; return 0; } \\
    int set(double *v, unsigned *at, size_t n, type *x) { while (n--) if (at[n] != DEAF) v[at[n]] = x[n]; return 0; }
"""
FMI_2 = """
void *fmi2Instantiate() { return create(); }
void fmi2FreeInstance(void *v) { free(v); }
ACCESS(fmi2GetReal, fmi2SetReal, double)
ACCESS(fmi2GetInteger, fmi2SetInteger, int)
int fmi2DoStep(double *v, double time, double step) { return time >= v[STALLS] || advance(v, time, step) ? 2 : 0; }
int fmi2GetBooleanStatus(double *v, int kind, int *terminated) { *terminated = v[NOW] >= v[QUITS]; return 0; }
int fmi2GetRealStatus(double *v, int kind, double *time) { *time = v[NOW]; return 0; }
int fmi2SetupExperiment(double *v, int given, double tolerance, double start) { v[NOW] = start; return 0; }
int fmi2SetTime(double *v, double time) { v[NOW] = time; return 0; }
int fmi2GetContinuousStates(double *v, double *x) { *x = v[LEVEL]; return 0; }
int fmi2SetContinuousStates(double *v, double *x) { v[LEVEL] = *x; return 0; }
int fmi2GetNominalsOfContinuousStates(double *v, double *x) { *x = 1; return 0; }
int fmi2GetDerivatives(double *v, double *x) { *x = v[VALVES] * v[INFLOW] - v[LEAK] * v[LEVEL]; return 0; }
int fmi2CompletedIntegratorStep(double *v, int final, int *event, int *ends) { *ends = v[NOW] >= v[QUITS]; return 0; }
int fmi2NewDiscreteStates(double *v, struct { int flags[4], timed; double next; } *info) {
    v[PULSE] = v[NOW] > 0.5299 && v[NOW] < 0.5309;
    info->timed = v[NOW] < 0.5309; info->next = v[PULSE] ? 0.531 : 0.53;
    return 0;
}
"""
FMI_3 = """
void *fmi3InstantiateCoSimulation() { return create(); }
void fmi3FreeInstance(void *v) { free(v); }
ACCESS(fmi3GetFloat64, fmi3SetFloat64, double)
ACCESS(fmi3GetInt32, fmi3SetInt32, int)
int fmi3DoStep(double *v, double time, double step, bool final, bool *event, bool *ends, bool *early, double *reached) {
    *ends = advance(v, time, step); *reached = v[NOW];
    return 0;
}
"""
IDLE_2 = """GetTypesPlatform GetVersion SetDebugLogging EnterInitializationMode ExitInitializationMode
Terminate Reset GetBoolean GetString SetBoolean SetString GetFMUstate SetFMUstate FreeFMUstate SerializedFMUstateSize
SerializeFMUstate DeSerializeFMUstate GetDirectionalDerivative SetRealInputDerivatives GetRealOutputDerivatives
CancelStep GetStatus GetIntegerStatus GetStringStatus EnterEventMode EnterContinuousTimeMode GetEventIndicators"""


def _version_2(interface, experiment):
    variables = ""
    for number, (name, kind, start, attributes) in enumerate(VARIABLES):
        facts = 'derivative="1"' if name == "rate" else "" if start is None else f'start="{start}"'
        variables += f'<ScalarVariable name="{name}" valueReference="{number}" {attributes}>'
        variables += f"<{kind} {facts}/></ScalarVariable>"
    description = f"""<fmiModelDescription fmiVersion="2.0" modelName="tank" guid="tank">{interface}{experiment}
    <ModelVariables>{variables}</ModelVariables><ModelStructure><Outputs><Unknown index="1"/></Outputs>
    <Derivatives><Unknown index="10"/></Derivatives>
    <InitialUnknowns><Unknown index="10"/></InitialUnknowns></ModelStructure></fmiModelDescription>"""
    return description, FMI_2, [f"fmi2{name}" for name in IDLE_2.split()], fmpy.platform


def _version_3(interface, experiment):
    variables = '<Float64 name="time" valueReference="10" causality="independent"/>'
    for number, (name, kind, start, attributes) in enumerate(VARIABLES):
        facts = "" if start is None else f'start="{start}"'
        tag = "Float64" if kind == "Real" else "Int32"
        variables += f'<{tag} name="{name}" valueReference="{number}" {attributes} {facts}/>'
    description = f"""<fmiModelDescription fmiVersion="3.0" modelName="tank" instantiationToken="tank">{interface}
    {experiment}<ModelVariables>{variables}</ModelVariables>
    <ModelStructure><Output valueReference="0"/></ModelStructure></fmiModelDescription>"""
    idle = [name for name in dir(fmpy.fmi3._FMU3) if name.startswith("fmi3") and name not in FMI_3]
    return description, FMI_3, idle, fmpy.platform_tuple


def build_tank(folder: Path, version=2, exchange=False, variable_step=True, start=0, stop=2, step=0.1) -> Path:
    stepping = f'canHandleVariableCommunicationStepSize="{str(variable_step).lower()}"'
    interface = f'<{"ModelExchange" if exchange else "CoSimulation " + stepping} modelIdentifier="tank"/>'
    experiment = f'<DefaultExperiment startTime="{start}" stopTime="{stop}" stepSize="{step}"/>'
    description, source, idle, platform = (_version_2 if version == 2 else _version_3)(interface, experiment)
    source = COMMON + source + "".join(f"int {name}() {{ return 0; }}\n" for name in idle)
    library = folder / f"tank{fmpy.sharedLibraryExtension}"
    command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", library, "-lm"]
    subprocess.run(command, input=source, text=True, check=True)
    with zipfile.ZipFile(folder / "tank.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", description)
        archive.write(library, f"binaries/{platform}/{library.name}")
    return folder / "tank.fmu"
