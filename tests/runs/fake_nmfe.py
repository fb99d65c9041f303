"""Stands in for NONMEM's script. It plays the next scene that `plan.json` has for the folder in which it runs.

A scene has an `ofv` and perhaps an `ending`, or a `listing` to copy, or neither, to leave nothing behind.
"""

import json
import re
import shutil
import sys
from pathlib import Path

plan_path, model, listing = Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
name, _, attempt = re.fullmatch(r"(\w+)(-\w{8})?(?:-(\d))?", Path.cwd().name).groups()
scenes = json.loads(plan_path.read_text()).get(name, [{"ofv": 1000}])
scene = scenes[min(int(attempt or 1), len(scenes)) - 1]

Path("arguments").write_text(json.dumps(sys.argv[2:]))
Path("temp_dir").mkdir(exist_ok=True)
for scratch in ("FDATA", "FSUBS.f90", "nonmem", "temp_dir/x.o"):
    Path(scratch).touch()
if "listing" in scene:
    shutil.copyfile(scene["listing"], listing)
    if (ext := Path(scene["listing"]).with_suffix(".ext")).is_file():
        shutil.copyfile(ext, model.with_suffix(".ext"))
elif "ofv" in scene:
    ending = "TERMINATED\n " + scene["ending"] if "ending" in scene else "SUCCESSFUL"
    listing.write_text(
        "1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION 7.5.1\n #METH: First Order\n #TERM:\n"
        f"0MINIMIZATION {ending}\n NO. OF FUNCTION EVALUATIONS USED: 100\n #TERE:\n"
        f" #OBJV:*** {scene['ofv']:.3f} ***\nStop Time:\n"
    )
    thetas = [f"THETA{number + 1}" for number in range(model.read_text().count("$THETA"))]
    values = [scene.get("theta", 0.5)] * len(thetas)
    model.with_suffix(".ext").write_text(
        f"TABLE NO. 1\nITERATION {' '.join(thetas)} SIGMA(1,1) OMEGA(1,1) OMEGA(2,1) OMEGA(2,2) OBJ\n"
        f"-1000000000 {' '.join(map(str, values))} 0.1 0.1 0 0.1 {scene['ofv']}\n"
    )
else:
    print("gfortran: command not found")
# NONMEM's exit code says nothing of how the fit went.
sys.exit(3)
