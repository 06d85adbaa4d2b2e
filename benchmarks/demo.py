"""The main job: the barite example on two ranks, exactly, by default, and with networks on software NAAs."""

from pathlib import Path

from commands import SOURCES, naapoet, served, timed_run

from poet_coupling.results import compare
from poet_coupling.results.folder import MAPS

ROOT = Path(__file__).resolve().parents[1]
CASE = ROOT / "data" / "barite" / "case.toml"
OUT = ROOT / "out" / "demo"


def main():
    runs, model, role = {}, OUT / "model.h5", OUT / "role"

    def run(name, *flags):
        runs[name] = timed_run(CASE, OUT / name, *flags, ranks=2, quiet=False)

    print("1/6 The default, which picks what pays. If it has to compile, it is timed again", flush=True)
    run("default")
    print("\n2/6 Exact chemistry: PHREEQC in every cell at every step", flush=True)
    run("exact", "--chemistry", "exact")
    print("\n3/6 Training networks", flush=True)
    train_s = naapoet("train", CASE, "-o", model, "--overwrite", ranks=2, quiet=False)
    print("\n4/6 The networks on a software NAA", flush=True)
    run("naa", "--model", model, "--frozen", "--naa", "local")
    print("\n5/6 Exporting them as an FPGA role", flush=True)
    naapoet("export", model, "-o", role, "--overwrite", quiet=False)
    print("\n6/6 The role's integer arithmetic, emulated on an NAA. No FPGA runs", flush=True)
    with served("fixed") as url:
        run("integers", "--model", role / "model.h5", "--frozen", "--naa", url)
    naapoet("plot", OUT / "default")

    print(f"\n{'Run':<10}{'time':>8}{'speed-up':>10}{'error':>10}", *(f"{w:>16}" for w in SOURCES.values()))
    for name, summary in runs.items():
        seconds, error = summary["command_s"], compare(OUT / name, OUT / "exact").error
        shares = (f"{summary[f'{source}_cell_steps'] / summary['cell_steps']:16.1%}" for source in SOURCES)
        print(f"{name:<10}{seconds:6.1f} s{runs['exact']['command_s'] / seconds:10.1f}{error:10.3%}", *shares)
    print(f"Times are of whole commands, and the tolerance is 1%. Training took {train_s:.1f} s, once.")
    print(f"Plot: {OUT / 'default' / MAPS}\nFPGA role: {role}")
    if not all(runs[name]["offloaded_cell_steps"] for name in ("naa", "integers")):
        raise SystemExit("An NAA answered no cell.")


if __name__ == "__main__":
    main()
