"""A software NAA with only the functions that the first argument lists, as in "16" or "17,silent".

It has no status. A silent one leaves a call of another function unanswered, as the reference's server does.
"""

import sys

from naa_offload.protocol.immediates import Status
from naa_offload.server.server import Server
from naa_offload.server.session import Session

TRAITS = sys.argv[1].split(",")
answer = Session.answer
if "silent" in TRAITS:
    Session.answer = lambda self, call: call.status == Status.UNKNOWN_FUNCTION or answer(self, call)

server = Server(sys.argv[-1])
server._kernels = {code: kernel for code, kernel in server._kernels.items() if str(int(code)) in TRAITS}
print(server.url, flush=True)
server.serve()
