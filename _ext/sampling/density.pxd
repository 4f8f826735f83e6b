# What other Cython modules see of `Density`. density.pyx describes its methods, and team.h the threads.

cdef extern from "chains.h":
    enum:
        CHAINS


cdef extern from "team.h" nogil:
    ctypedef struct Team:
        int n_shares, n_members

    void team_open(Team *)
    int team_join(Team *)
    int team_size(Team *)
    unsigned team_round(Team *)
    int team_choice(Team *, int n_members, int member, unsigned round, int k)
    bint team_take(Team *, int share, unsigned round)
    void team_finish(Team *)
    bint team_is_done(Team *)
    void team_dismiss(Team *)
    bint team_is_dismissed(Team *)
    void team_wait(unsigned turns)


cdef enum:
    MAX_POINTS = 16  # in one evaluation: a sixteenth of a pass over the data is then all that a point costs in reading

# How exactly an energy is wanted. `Density.slack` bounds the error of the first two.
cdef enum Precision:
    ROUGH  # single precision
    CLOSE  # double precision on data rounded to single, which halves what is read
    EXACT


cdef class Density:
    cdef readonly Py_ssize_t size  # the entries of θ
    cdef readonly Py_ssize_t max_threads
    cdef readonly double work  # an evaluation's cost, in multiplications
    cdef double work_unchecked  # since the last check for Ctrl-C
    cdef Team team
    cdef double[::1] scratch  # the calling thread's, for `compute_share`

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil
    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil
    cdef void compute_share(self, int share, double *scratch) noexcept nogil

    cdef int divide(self, int n_shares, Py_ssize_t max_threads, Py_ssize_t scratch_size) except -1
    cdef int compute_shares(self, int n_points) except -1 nogil
    cdef void _take_shares(self, int member, unsigned turn, double *scratch) noexcept nogil
