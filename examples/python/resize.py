#!/usr/bin/env python3
# Run with: tenure work resize -- python3 resize.py
import json, os, sys

args = json.load(sys.stdin)
if args["width"] <= 0:
    print("the width must be positive", file=sys.stderr)
    sys.exit(65)  # fail for good; any exception is retried

name = f"{os.environ['TENURE_JOB_ID']}-{args['width']}.jpg"
json.dump({"file": name}, sys.stdout)  # the job's result
