"""Runs pg_upgrade between two staged servers, whose bindirs are the arguments."""

import re
import sys
from pathlib import Path

from harness import Cluster, Receiver, Verifiers
from harness.specimen import Specimen


def main() -> None:
    with Cluster(bindir=Path(sys.argv[1]), start=False) as old, Cluster(bindir=Path(sys.argv[2]), start=False) as new, \
            Receiver() as receiver, Verifiers() as verifiers:
        for cluster in (old, new):
            # From version 18 initdb turns checksums on, and pg_upgrade wants both sides to agree.
            if re.search(r"checksum version: +0", cluster.run("pg_controldata", cluster.data_dir)):
                cluster.run("pg_checksums", "--enable", "--no-sync", cluster.data_dir)
            cluster.write_keyring(old.master_key)
            cluster.start()
        db = old.create_database()
        specimen = Specimen(db, receiver)
        old.stop()
        new.stop()
        try:
            new.run("pg_upgrade", "--old-bindir", old.bindir, "--old-datadir", old.data_dir, "--old-port", old.port,
                    "--new-bindir", new.bindir, "--new-datadir", new.data_dir, "--new-port", new.port, "--no-sync")
        finally:
            for log in new.data_dir.rglob("pg_upgrade_dump_*.log"):  # kept only after a failure
                print("".join(log.read_text().partition("pg_restore: error")[1:])[:3000])
        new.start()
        specimen.check_copy(new.database(db.name), verifiers)
    print("Everything arrived whole, was silent until activate(), and then sent only what was owed")


if __name__ == "__main__":
    main()
