"""`naapoet check`."""

from poet_coupling.cli.run import CaseFile, Chemistry


def check(case_file: CaseFile, chemistry: Chemistry = None) -> None:
    """Validate a case, and print its fields, what the compiled solver covers, and the time and memory."""
    from poet_coupling.simulation.free_memory import refuse_small_address_space

    refuse_small_address_space()
    from poet_coupling.chemistry import interpreter

    interpreter.start_ahead()
    from poet_coupling.case import load_case
    from poet_coupling.parallel.launch import is_spokesman
    from poet_coupling.reaction.assembly import negligible_amounts
    from poet_coupling.simulation.forecast import forecast_lines
    from poet_coupling.simulation.options import Options
    from poet_coupling.simulation.setup import chemical_system

    def say(line: str) -> None:
        if is_spokesman():
            print(line, flush=True)

    Options(chemistry=chemistry)
    case = load_case(case_file)
    system = chemical_system(case)
    negligible_amounts(case, system.layout)
    for line in forecast_lines(case, system, chemistry or "surrogate"):
        say(line)
    say(f"{case_file} is valid.")
