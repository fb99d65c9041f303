"""Stands in for NONMEM's script. It plays the next scene that `plan.json` has for the folder in which it runs.

A scene has an `ofv` and perhaps an `ending`, or a `listing` to copy, or neither, to leave nothing behind. Its
`theta` is a number, `initial` or `upper`, and it may wait `until` a file exists. With no scene, the OFV is 1000 less
each of the plan's `drops` whose words are all in the control stream. Each run adds its name to `runs.txt`.
"""

import json
import re
import shutil
import sys
import time
from pathlib import Path

plan_path, model, listing = Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
name, _, attempt = re.fullmatch(r"(\w+)(-\w{8})?(?:-(\d))?", Path.cwd().name).groups()
plan, text = json.loads(plan_path.read_text()), model.read_text() if model.exists() else ""
drops = [drop for words, drop in plan.get("drops", {}).items() if all(word in text for word in words.split())]
scenes = plan.get(name, [{"ofv": 1000 - sum(drops)}])
scene = scenes[min(int(attempt or 1), len(scenes)) - 1]

Path("arguments").write_text(json.dumps(sys.argv[2:]))
with plan_path.with_name("runs.txt").open("a") as runs:
    runs.write(f"{Path.cwd().name}\n")
Path("temp_dir").mkdir(exist_ok=True)
for scratch in ("FDATA", "FSUBS.f90", "nonmem", "temp_dir/x.o"):
    Path(scratch).touch()
if "until" in scene:
    model.with_suffix(".ext").write_text("TABLE NO. 1\nITERATION THETA1 OBJ\n 0 1 1234.5\n 5 1 1111.25\n 10 1 11")
    while not Path(scene["until"]).exists():
        time.sleep(0.05)
if "listing" in scene:
    shutil.copyfile(scene["listing"], listing)
    if (ext := Path(scene["listing"]).with_suffix(".ext")).is_file():
        shutil.copyfile(ext, model.with_suffix(".ext"))
elif "ofv" in scene:
    ending = "TERMINATED\n " + scene["ending"] if "ending" in scene else "SUCCESSFUL"
    listing.write_text(
        "1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION 7.5.1\n #METH: First Order\n #TERM:\n"
        f"0MINIMIZATION {ending}\n NO. OF FUNCTION EVALUATIONS USED: {scene.get('evaluations', 100)}\n #TERE:\n"
        f" #OBJV:*** {scene['ofv']:.3f} ***\nStop Time:\n"
    )
    given = [each.split(",") for each in re.findall(r"\$THETA \((.*)\)", text)]
    thetas, value = [f"THETA{number + 1}" for number in range(len(given))], scene.get("theta", 0.005)
    values = [{"initial": each[1], "upper": each[-1]}.get(value, value) for each in given]
    model.with_suffix(".ext").write_text(
        f"TABLE NO. 1\nITERATION {' '.join(thetas)} SIGMA(1,1) OMEGA(1,1) OMEGA(2,1) OMEGA(2,2) OBJ\n"
        f"-1000000000 {' '.join(map(str, values))} 0.1 0.1 0 0.1 {scene['ofv']}\n"
    )
else:
    print(scene.get("says", "Segmentation fault"))
# NONMEM's exit code says nothing of how the fit went.
sys.exit(3)
