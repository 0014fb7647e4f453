"""Usage: bench.py BUILD_FOLDER [ROW...]

Prints the table of doc/performance.md. A missed target is only reported; a figure that cannot be taken is a failure.
"""

import sys
from pathlib import Path

import rows_cli
import rows_cloud
import rows_code
import rows_docker
import rows_engine
import rows_files
import rows_gateway
import rows_kubernetes
import rows_local
import rows_mcp
import rows_node
import rows_peers
import rows_plain
import rows_scale
import rows_snapshots
import rows_ssh
import rows_store
from figures import HEADER, table_line
from rig import BenchError, UnavailableError, adopt_orphans, rig

ROWS = {
    "relay": rows_engine.relay,
    "start": rows_engine.start,
    "store": rows_store.store,
    "create": rows_local.create,
    "churn": rows_peers.churn,
    "peers": rows_peers.peers,
    "template": rows_snapshots.template,
    "checkpoint": rows_snapshots.checkpoint,
    "command": rows_local.command,
    "cli": rows_cli.cli,
    "code": rows_code.code,
    "gateway": rows_gateway.gateway,
    "mcp": rows_mcp.mcp,
    "terminal": rows_local.terminal,
    "files": rows_local.files,
    "small": rows_files.small,
    "tree": rows_files.tree,
    "stream": rows_local.stream,
    "plain": rows_plain.plain,
    "agentbox": rows_node.agentbox,
    "kubernetes": rows_kubernetes.kubernetes,
    "ssh": rows_ssh.ssh,
    "cloud": rows_cloud.cloud,
    "opensandbox": rows_cloud.opensandbox,
    "daytona": rows_cloud.daytona,
    "vercel": rows_cloud.vercel,
    "stalled": rows_local.stalled,
    "scale": rows_scale.scale,
    "crowd": rows_local.crowd,
    "docker": rows_docker.docker,
}


def main(build: str, *names: str) -> int:
    if unknown := [name for name in names if name not in ROWS]:
        print(f"bench: there is no row {unknown[0]}; choose from: {' '.join(ROWS)}", file=sys.stderr)
        return 2
    adopt_orphans()
    status = 0
    print(HEADER, flush=True)
    for name in names or ROWS:
        try:
            with rig(Path(build).resolve()) as row_rig:
                for figure in ROWS[name](row_rig):
                    print(table_line(name, figure), flush=True)
        except BenchError as error:
            print(f"bench: {name}: {error}", file=sys.stderr)
            if names or not isinstance(error, UnavailableError):
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
