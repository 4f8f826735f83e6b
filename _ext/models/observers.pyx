"""What observers of two cues predict, before lapses: the density of each setting, or the chance of each answer.

`cues/_models/fitting/cue_likelihood.py` is the caller, and `simd/models/sensing.h` has the models.
"""

from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy

from cuewise._ext.kernels cimport CRITERION, SEGREGATION, Kernels, Stimuli, Strategy, Traits, cw_kernels


def predict(
    int strategy,
    const Py_ssize_t[:, ::1] groups,
    const double[:, ::1] stimuli,
    const double[:, :, :, ::1] traits,
    double period,
    bint exact,
    double[:, :, ::1] out,
):
    """Fill `out`, [point, variant, cell], from `traits`, [point, variant, group, field of Traits].

    `strategy` is a place in the list of `simd/models/observers.h`, which also explains `period` and `exact`. A cell is
    one column of `stimuli`, whose rows are the two cues and the setting. A group is a run of cells that share their
    traits. Its row of `groups` holds its task (0 for settings, 1 for choices, 2 for unity), its number of cues, and the
    cell after its last. With one cue, every strategy is segregation.

    A point is a set of parameters, and its variants are the small changes to it that finite differences need. A variant
    reuses the first's values for a group that it leaves alone.
    """
    cdef const Kernels* kernels = cw_kernels()
    cdef Py_ssize_t n_groups = groups.shape[0]
    cdef Py_ssize_t n_cells = stimuli.shape[1]
    cdef Py_ssize_t point, variant, group, start
    cdef const Traits* own
    cdef double* into
    cdef Stimuli shown
    if (
        not 0 <= strategy <= CRITERION
        or min(n_groups, n_cells) < 1
        or (groups.shape[1], stimuli.shape[0], groups[n_groups - 1, 2]) != (3, 3, n_cells)
        or (traits.shape[2], traits.shape[3] * sizeof(double)) != (n_groups, sizeof(Traits))
        or (out.shape[0], out.shape[1], out.shape[2]) != (traits.shape[0], traits.shape[1], n_cells)
    ):
        raise ValueError("The arrays' shapes do not agree.")
    for group in range(n_groups):
        if groups[group, 2] <= (groups[group - 1, 2] if group else 0):
            raise ValueError("Every group needs at least one cell.")

    cdef double* scratch = <double*> malloc(5 * n_cells * sizeof(double))
    if scratch == NULL:
        raise MemoryError()
    with nogil:
        for group in range(n_groups):
            start = groups[group - 1, 2] if group else 0
            shown = Stimuli(
                <Strategy> strategy if groups[group, 1] == 2 else SEGREGATION, exact, period, groups[group, 2] - start,
                &stimuli[0, start], &stimuli[1, start], &stimuli[2, start],
            )
            for point in range(traits.shape[0]):
                for variant in range(traits.shape[1]):
                    own, into = <const Traits*> &traits[point, variant, group, 0], &out[point, variant, start]
                    if variant and not memcmp(own, &traits[point, 0, group, 0], sizeof(Traits)):
                        memcpy(into, &out[point, 0, start], shown.n * sizeof(double))
                    elif groups[group, 0] == 0:
                        kernels.observer_settings(own, &shown, into)
                    elif groups[group, 0] == 1:
                        kernels.observer_choices(own, &shown, scratch, into)
                    else:
                        kernels.observer_unity(own, &shown, into)
    free(scratch)
