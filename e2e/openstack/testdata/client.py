"""Runs the openstack client once for each line of standard input.

A line is a JSON list of arguments, and its answer is a line of JSON too. Each
run is a fork of this process, which spares it the seconds that imports take.
"""

import contextlib
import io
import json
import os
import sys

import openstackclient.network.v2.subnet
from openstackclient import shell

for line in sys.stdin:
    if os.fork():
        if os.wait()[1]:
            sys.exit("the client crashed")
        continue
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = shell.main(json.loads(line))
        except SystemExit as e:
            code = e.code
    print(json.dumps({"code": code, "stdout": out.getvalue(), "stderr": err.getvalue()}), flush=True)
    os._exit(0)
