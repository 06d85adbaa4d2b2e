"""The reserved words of PHREEQC's BASIC, by how they take their arguments. Any other word is a variable."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WITHOUT_ARGUMENT = _words(
    """alk aphi cell_no cell_pore_volume cell_porosity cell_saturation cell_volume charge_balance current_a
    debye_length description dh_a dh_av dh_b dist eol$ eol_notab$ eps_r gas_p gas_vm iterations kappa kin_time
    m m0 mu no_newline$ osmotic percent_error porevolume pot_v pressure qbrn rho rho_0 rxn sc sim_no sim_time
    soln_vol step_no tc time title tk total_time transport_cell_no velocity_x velocity_y velocity_z viscos
    viscos_0"""
)
WITH_OPERAND = _words(
    """+ - not abs act arctan asc ceil chr$ cos delta_h_phase delta_h_species dh_a0 dh_bdot diff_c equi
    equi_delta exp f_visc floor gamma gas get_por gfw iso kin kin_delta la len lg lk_named lk_phase lk_species
    lm log log10 mcd_jconc mcd_jtot misc1 misc2 mol parm peek phase_vm pr_p pr_phi s_s sgn si sin sqr sqrt sr
    str$ t_sc tan tot totmol totmole totmoles val vm"""
)
"""These bind tighter than any operator, and need no parentheses: -2^2 is 4."""

WITH_OPERAND_LIST = _words(
    """calc_value edl edl_species eq_frac equiv_frac instr iso_unit kinetics_formula kinetics_formula$
    list_s_s ltrim phase_equation phase_equation$ phase_formula phase_formula$ rtrim sa_declercq
    species_equation species_equation$ species_formula species_formula$ sum_gas sum_s_s sum_species surf sys
    trim"""
)
WITH_EXPRESSION_LIST = _words(
    """add_heading callback exists get get$ meang mid$ pad pad$ rate_hermanska rate_pk rate_svd setdiff_c
    str_e$ str_f$"""
)
UNTRANSLATED_COMMANDS = _words(
    """bye change_por change_surf del gotoxy graph_sy graph_x graph_y input list load merge new plot_xy poke
    quit renum run"""
)
RESERVED = (
    WITHOUT_ARGUMENT
    | WITH_OPERAND
    | WITH_OPERAND_LIST
    | WITH_EXPRESSION_LIST
    | UNTRANSLATED_COMMANDS
    | _words(
        """and data dim else end erase for gosub goto if let mod next on or print punch put put$ read rem
        restore return save step stop then to wend while xor"""
    )
)
