from cuewise._core.typing import Bools, Floats, Stream

class Chain:
    def __init__(
        self,
        X: Floats,
        offset: Floats,
        positive: Bools,
        precision: Floats,
        stream: Stream,
        latent: Floats,
        variance: Floats,
    ) -> None: ...
    def advance(self, draws_out: Floats) -> None: ...
