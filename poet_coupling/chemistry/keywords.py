"""PHREEQC's keywords, each under the name that its manual gives it."""

CELL_KEYWORDS = (
    "SOLUTION", "EQUILIBRIUM_PHASES", "EXCHANGE", "SURFACE", "KINETICS", "GAS_PHASE", "SOLID_SOLUTIONS",
    "REACTION", "REACTION_TEMPERATURE", "REACTION_PRESSURE", "MIX",
)  # fmt: skip
"""Those that define a numbered part of a cell."""

DEFINITION_KEYWORDS = (
    "SOLUTION_MASTER_SPECIES", "SOLUTION_SPECIES", "EXCHANGE_MASTER_SPECIES", "EXCHANGE_SPECIES",
    "SURFACE_MASTER_SPECIES", "SURFACE_SPECIES", "PHASES", "RATES", "CALCULATE_VALUES", "NAMED_EXPRESSIONS",
    "LLNL_AQUEOUS_MODEL_PARAMETERS", "PITZER", "SIT", "ISOTOPES", "ISOTOPE_RATIOS", "ISOTOPE_ALPHAS",
    "MEAN_GAMMAS", "GAS_BINARY_PARAMETERS", "RATE_PARAMETERS_PK", "RATE_PARAMETERS_SVD",
    "RATE_PARAMETERS_HERMANSKA",
)  # fmt: skip
"""Those that define species, phases and rates, as a database does."""

WITHOUT_LINES = ("END", "DATABASE", "USE", "SAVE", "COPY")
"""PHREEQC skips the lines below these, up to the next keyword."""

KINETICS_OPTIONS = (
    "tol", "m", "m0", "parms", "formula", "steps", "step_divide", "parameters", "runge-kutta", "runge_kutta",
    "rk", "bad_step_max", "cvode", "cvode_steps", "cvode_order", "time_steps",
)  # fmt: skip
"""In the order in which PHREEQC tries them on an abbreviation."""

_OTHERS = (
    "END", "TITLE", "DATABASE", "SOLUTION_SPREAD", "USE", "SAVE", "COPY", "DELETE", "RUN_CELLS", "ADVECTION",
    "TRANSPORT", "INCREMENTAL_REACTIONS", "INVERSE_MODELING", "KNOBS", "DUMP", "PRINT", "SELECTED_OUTPUT",
    "USER_PUNCH", "USER_PRINT", "USER_GRAPH",
)  # fmt: skip
_MIXABLE = CELL_KEYWORDS[: CELL_KEYWORDS.index("REACTION")]
_SYNONYMS = {
    "END": "EOF",
    "TITLE": "COMMENT",
    "KNOBS": "DEBUG",
    "EQUILIBRIUM_PHASES": "EQUILIBRIUM_PHASE EQUILIBRIUM EQUILIBRIA PURE_PHASES PURE",
    "EQUILIBRIUM_PHASES_MIX": "EQUILIBRIUM_PHASE_MIX MIX_EQUILIBRIUM_PHASE",
    "SOLID_SOLUTIONS": "SOLID_SOLUTION",
    "SOLID_SOLUTIONS_MODIFY": "SOLID_SOLUTION_MODIFY",
    "SOLID_SOLUTIONS_MIX": "SOLID_SOLUTION_MIX MIX_SOLID_SOLUTION",
    "SOLUTION_SPREAD": "SOLUTION_S SPREAD_SOLUTION",
    "REACTION_PRESSURE": "REACTION_PRESSURES",
    "SELECTED_OUTPUT": "SELECTED_OUT SELECT_OUTPUT SELECT_OUT",
    "INCREMENTAL_REACTIONS": "INCREMENTAL",
    "LLNL_AQUEOUS_MODEL_PARAMETERS": "LLNL_AQUEOUS_MODEL",
    "NAMED_EXPRESSIONS": "NAMED_LOG_K NAMED_ANALYTICAL_EXPRESSION NAMED_ANALYTICAL_EXPRESSIONS",
}

KEYWORDS = (
    {name: name for name in (*CELL_KEYWORDS, *DEFINITION_KEYWORDS, *_OTHERS)}
    | {f"{name}_RAW": f"{name}_RAW" for name in CELL_KEYWORDS}
    | {f"{name}_MODIFY": f"{name}_MODIFY" for name in CELL_KEYWORDS if name != "MIX"}
    | {spelling: f"{name}_MIX" for name in _MIXABLE for spelling in (f"{name}_MIX", f"MIX_{name}")}
    | {spelling: name for name, spellings in _SYNONYMS.items() for spelling in spellings.split()}
)
"""By every spelling, in upper case."""
