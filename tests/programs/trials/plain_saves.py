"""Changes files in every way that Python has, and prints what it then sees."""

import glob
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def show():
    for folder, folders, names in sorted(os.walk(".")):
        print(folder, sorted(folders))
        for path in sorted(Path(folder, name) for name in names):
            print(" ", path, path.is_symlink(), path.suffix in (".db", ".zip") or path.read_bytes())


def attempt(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        print(function.__name__, type(error).__name__, error.errno)
    else:
        print(function.__name__, "worked")


Path("out/results.json").write_text("new")
with open("out/log.txt", "a") as log:
    log.write(" and more")
with open("out/old-1/weights", "r+") as weights:
    weights.write("W")
with open("latest/weights", "wb") as through_link:
    pickle.dump(pickle.loads(pickle.dumps(open)) is open, through_link)
show()

# Saving whole, as libraries do, through a file or a directory here or in the temporary directory.
for place in ("out", None):
    descriptor, name = tempfile.mkstemp(dir=place)
    os.write(descriptor, b"whole")
    os.close(descriptor)
    shutil.move(name, f"out/whole-{place}")
    folder = tempfile.mkdtemp(dir=place)
    Path(folder, "model.pt").write_text("in a folder")
    os.rename(folder, f"out/new-{place}")
    with tempfile.NamedTemporaryFile(dir=place) as named, tempfile.TemporaryFile(dir=place):
        print(os.path.exists(named.name))
os.replace("out/whole-out", "out/best")
shutil.copy2("out/best", "out/old-2/weights")
shutil.copytree("out/old-2", "out/copied")
os.link("out/kept", "out/hard")
os.chmod("out/kept", 0o600)
os.truncate("out/hard", 2)
os.remove("latest")
os.symlink("out/old-3", "latest")
Path("latest/weights").write_text("through a new link")
show()

os.rename("out/old-3", "out/old-4")
os.remove("latest")
shutil.rmtree("out/old-1")
os.makedirs("out/old-1/deep/deeper")
attempt(os.mkdir, "out/old-2")
attempt(os.mkdir, "no/parent")
attempt(os.rmdir, "out/old-2")
attempt(os.remove, "out/old-2")
attempt(os.remove, "out/old-3/weights")
attempt(os.rename, "out/copied", "out/old-2")
attempt(os.listdir, "out/old-3")
attempt(open, "out/untouched", "x")
attempt(open, "out/old-1/weights")
attempt(open, "no/parent", "w")
attempt(open, "", "w")
print(sorted(glob.glob("out/*/w*")), sorted(map(str, Path("out").rglob("deep*"))))

with sqlite3.connect("out/runs.db") as database:
    database.execute("insert into runs values (2)")
    print(database.execute("select * from runs").fetchall())
with zipfile.ZipFile("out/all.zip", "w") as archive:
    archive.write("out/best")
start = os.getcwd()
os.chdir("out/old-1/deep")
Path("../../results.json").write_text(os.path.relpath(os.getcwd(), start))
subprocess.run([sys.executable, "-c", "open('child', 'w').write(open('../../best').read())"])
os.chdir(start)
with open("/dev/stdout", "a") as output:
    print("a device is real", file=output)
show()
