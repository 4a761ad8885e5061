"""For each line on stdin, times molecular dynamics of about 9,000 atoms of water and prints the nanoseconds a step."""

import sys
import time

import openmm  # type: ignore[import-not-found]
from openmm import app

STEPS = 200

field = app.ForceField("tip3p.xml")
water = app.Modeller(app.Topology(), [])
water.addSolvent(field, boxSize=openmm.Vec3(4.5, 4.5, 4.5))
system = field.createSystem(water.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, constraints=app.HBonds)
integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.001)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("CUDA"))
context.setPositions(water.positions)


def timed(steps: int) -> float:
    start = time.perf_counter_ns()
    integrator.step(steps)
    context.getState(getEnergy=True)
    return (time.perf_counter_ns() - start) / steps


for _ in sys.stdin:
    timed(STEPS // 4)
    print("result", timed(STEPS), flush=True)
