/* Threads that share one evaluation of a density, for `Density` in density.pyx.
 *
 * An evaluation is a "round", and is divided into "shares". The leader, member 0, opens a round. Every member then
 * takes shares until none is left, and the leader waits until all are finished. A round takes well under a millisecond,
 * less than waking a sleeping thread is worth, so the other members spin between rounds. Shares go to whoever is free,
 * so the leader never waits for an absent member.
 *
 * There are no locks. A thread that reads a counter with ACQUIRE sees all that another wrote before changing it with
 * RELEASE. In that way `round` hands the inputs to the members, and `finished` hands their results back. */
#pragma once

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define yield_core SwitchToThread
#else
#include <sched.h>
#define yield_core sched_yield
#endif

enum { MOST_SHARES = 128 };

typedef struct {
    int n_shares, n_members;
    int finished;                /* the shares of this round that are done */
    int dismissed;               /* whether the members should leave */
    unsigned round;              /* counts the evaluations */
    unsigned taken[MOST_SHARES]; /* the last round in which each share was taken */
} Team;

/* Gives the new member's number. */
static inline int team_join(Team *team) { return __atomic_fetch_add(&team->n_members, 1, __ATOMIC_RELAXED); }

/* The leader calls this when the inputs are ready. */
static inline void team_open(Team *team) {
    __atomic_store_n(&team->finished, 0, __ATOMIC_RELAXED);
    __atomic_fetch_add(&team->round, 1, __ATOMIC_RELEASE);
}

static inline unsigned team_round(Team *team) { return __atomic_load_n(&team->round, __ATOMIC_ACQUIRE); }

/* Gives a member's k-th choice of share. Its own run of them comes first, and stays in its core's cache. That run goes
 * back and forth from round to round, so that a cache too small for all of it still holds what is wanted next. Then
 * come the others' shares, in the direction opposite to their owners'. */
static inline int team_choice(Team *team, int n_members, int member, unsigned round, int k) {
    const int n = team->n_shares;
    const int first = n * member / n_members;
    const int own = n * (member + 1) / n_members - first; /* the length of its run */
    return (first + (k < own ? (round % 2 ? k : own - 1 - k) : round % 2 ? n - 1 + own - k : k)) % n;
}

static inline int team_size(Team *team) { return __atomic_load_n(&team->n_members, __ATOMIC_RELAXED); }

/* Claims a share, and says whether that worked. It fails if another member has the share, or if the round is over. */
static inline int team_take(Team *team, int share, unsigned round) {
    unsigned before = round - 1;
    if (__atomic_load_n(team->taken + share, __ATOMIC_RELAXED) != before) return 0;
    return __atomic_compare_exchange_n(team->taken + share, &before, round, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static inline void team_finish(Team *team) { __atomic_fetch_add(&team->finished, 1, __ATOMIC_RELEASE); }

static inline int team_is_done(Team *team) {
    return __atomic_load_n(&team->finished, __ATOMIC_ACQUIRE) == team->n_shares;
}

static inline void team_dismiss(Team *team) { __atomic_store_n(&team->dismissed, 1, __ATOMIC_RELAXED); }

static inline int team_is_dismissed(Team *team) { return __atomic_load_n(&team->dismissed, __ATOMIC_RELAXED); }

/* One turn of a waiting loop. A long wait gives the core away, in case there are more threads than cores. */
static inline void team_wait(unsigned turns) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (turns % 256 == 255) yield_core();
}
