"""Energy meters, and the power model that stands in for them."""

from naa_offload.energy.devices import Bill, DeviceEnergy, added, combined_source
from naa_offload.energy.ledger import Ledger, Reading
from naa_offload.energy.service import ServiceEnergy, check_counts, client_share
from naa_offload.energy.settings import load_settings
from naa_offload.energy.slurm import SlurmMeter
from naa_offload.energy.survey import survey

__all__ = [
    "Bill",
    "DeviceEnergy",
    "Ledger",
    "Reading",
    "ServiceEnergy",
    "SlurmMeter",
    "added",
    "check_counts",
    "client_share",
    "combined_source",
    "load_settings",
    "survey",
]
