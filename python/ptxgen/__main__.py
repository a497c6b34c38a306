from ._tools import ptxgen

ptxgen()
