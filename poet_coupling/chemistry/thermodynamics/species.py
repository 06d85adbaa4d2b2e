"""The rows of the dissolved and sorbed species."""

import numpy as np

from poet_coupling.chemistry.thermodynamics.basis import Basis
from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.definitions import Definitions
from poet_coupling.chemistry.thermodynamics.fields import Columns
from poet_coupling.chemistry.thermodynamics.surfaces import surface_of_site
from poet_coupling.chemistry.thermodynamics.survey import Survey
from surrogates.speciation.tables import Medium, Role, Species


def species(
    survey: Survey, definitions: Definitions, basis: Basis, columns: Columns, log_k: np.ndarray
) -> Species:
    names, media = list(survey.media), np.array(list(survey.media.values()))
    components, formulas = basis.components, [basis.counted_formula(name) for name in survey.media]
    reactions, balances = basis.reactions([{name: 1.0} for name in names]), basis.balances(formulas)
    charges = np.array([survey.charge(name) for name in names])
    on_sites = reactions * (components.roles == Role.SITE) * (media != Medium.NONE)[:, np.newaxis]
    sites = np.where(on_sites.any(axis=1), abs(on_sites).argmax(axis=1), -1)
    own_columns = np.array(
        [columns.sorbed(name) if site >= 0 else -1 for name, site in zip(names, sites, strict=True)]
    )
    differs = ~np.isclose(columns.fields(basis).components[own_columns], balances)[
        :, components.roles <= Role.SITE
    ]
    has_layer = any(options.number("dl_type") for options in survey.zone.of("SURFACE", ""))
    faults = {
        "sits on more than one type of site": np.count_nonzero(on_sites, axis=1) > 1,
        "counts for other elements than its field": (sites >= 0) & ((own_columns < 0) | differs.any(axis=1)),
        "is enriched in the Donnan layer": [
            has_layer and definitions.parameters(name, "erm_ddl") not in ([], [1.0]) for name in names
        ],
    }
    for fault, has_it in faults.items():
        for s in np.flatnonzero(has_it):
            raise NotCovered(f"{definitions.place(names[s])}: {names[s]} {fault}")
    surfaces = surface_of_site(survey.zone)
    return Species(
        names=np.array(names),
        media=media,
        charges=charges,
        reactions=reactions,
        balances=balances,
        formulas=basis.in_solutes(formulas),
        log_k=log_k,
        sites=sites,
        occupancies=abs(on_sites).sum(axis=1),
        surfaces=np.array([surfaces.get(components.names[site], -1) if site >= 0 else -1 for site in sites]),
        transferred_charges=(reactions - on_sites) @ basis.charges,
        columns=own_columns,
    )
