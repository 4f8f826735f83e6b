/* Threads that share one evaluation of a density. That takes well under a millisecond, less than waking a sleeping
 * thread is worth, so helpers spin. Shares go to whoever is free, so the leader never waits for an absent helper. */
#pragma once

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define yield_core SwitchToThread
#else
#include <sched.h>
#define yield_core sched_yield
#endif

typedef struct {
    int n_shares, next, finished, dismissed;
} Team;

static inline void team_open(Team *team) {
    __atomic_store_n(&team->finished, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&team->next, 0, __ATOMIC_RELEASE);
}

/* The number of a share to compute, or −1 if none is left. */
static inline int team_claim(Team *team) {
    if (__atomic_load_n(&team->next, __ATOMIC_RELAXED) >= team->n_shares) return -1;
    int share = __atomic_fetch_add(&team->next, 1, __ATOMIC_ACQUIRE);
    return share < team->n_shares ? share : -1;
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
