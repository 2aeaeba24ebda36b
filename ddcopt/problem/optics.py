"""The parameters of Kabir's energy model, which the simulator, the objective and the checker share."""

from dataclasses import dataclass, fields

from ddcopt.problem.fields import check_number_field


@dataclass(frozen=True)
class Energy:
    """The parameters of the energy model.

    The first four defaults are assumptions; the transceivers' figure is in Kabir's slides.
    """

    switching_mw: float = 13.75  # P_swcell
    trimming_mw: float = 22.67  # P_trimcell
    sharing: float = 0.9  # α: two paths can share a cell
    switching_ns: float = 10.0  # lat_sw
    pj_per_bit: float = 22.5  # on each link crossed

    def __post_init__(self) -> None:
        for field in fields(self):
            check_number_field(self, field.name, 1 if field.name == "sharing" else 10**9)
