"""Where the chief of a distributed search listens, as Keras Tuner's variables give it."""

import ipaddress
import os
import socket

from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import warn

VARIABLES = HOST, PORT, NAME = (
    "KERASTUNER_ORACLE_IP",
    "KERASTUNER_ORACLE_PORT",
    "KERASTUNER_TUNER_ID",
)


def check_address() -> None:
    """Raise `InputError` if a variable is missing, or if this is a chief that cannot listen."""
    if HOST not in os.environ:
        return
    if missing := [name for name in VARIABLES if not os.environ.get(name)]:
        raise InputError(f"A search on several machines also needs {' and '.join(missing)}.")
    if "chief" not in os.environ[NAME]:
        return
    host, port = os.environ[HOST].strip("[]"), os.environ[PORT]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, int(port)), family=family) as server:
            bound = server.getsockname()[0]
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"The chief cannot listen on {host}, port {port}: {error}. "
            f"Set {HOST} to an IP address of this machine, and {PORT} to a free port."
        ) from error
    if bound != host and ipaddress.ip_address(bound).is_loopback:
        warn(f"Here {host} means {bound}, which other machines cannot reach. Give an IP address.")
