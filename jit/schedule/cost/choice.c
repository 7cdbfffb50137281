#include "jit/schedule/cost/choice.h"

#include "lib/base/decimal.h"

#include <inttypes.h>
#include <stdlib.h>

// Returns the whole number from `text` up to the character `end`, or NONE.
static int number_before(const char *text, char end) {
    char *after = NULL;
    long number = strtol(text, &after, 10);
    return after > text && *after == end && number >= 0 && number < INT32_MAX ? (int)number : NONE;
}

jit_status choices_init(Choices *choices, const char *forcing, Text *text, jit_error *error) {
    *choices = (Choices){.forced = NONE, .text = text};
    if (!forcing) return JIT_OK;
    const char *equals = strchr(forcing, '=');
    int value = equals ? number_before(equals + 1, '\0') : NONE;
    bool is_random = !strncmp(forcing, "random=", strlen("random="));
    choices->forced = number_before(forcing, '=');
    choices->forced_candidate = value;
    choices->random = is_random ? (uint64_t)value + 1 : 0;
    if (value != NONE && (is_random || choices->forced != NONE)) return JIT_OK;
    return fail(error, JIT_ERR_ARGUMENT, "JITFUSE_FORCE: '%s' is neither CHOICE=CANDIDATE nor random=SEED", forcing);
}

// Knuth's linear congruential generator, whose high bits are the good ones.
static int draw(uint64_t *state, int count) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)count);
}

static void print_candidates(Text *text, const Candidate *candidates, int count, int taken) {
    for (int i = 0; i < count; i++) {
        text_printf(text, "%s %s%s", i ? "," : "", i == taken ? "[" : "", candidates[i].label);
        if (candidates[i].number) text_printf(text, " %" PRId64, candidates[i].number);
        text_printf(text, ": %s%s", decimal_text(candidates[i].nanoseconds / 1000, 4).text, i == taken ? "]" : "");
    }
    text_put(text, "\n");
}

int choose_candidate(const Scheduler *s, const char *question, const char *subject, const Candidate *candidates,
                     int count) {
    int taken = 0;
    double least = candidates->nanoseconds * (1 - s->target->machine->doubt);
    for (int i = 1; i < count; i++)
        if (candidates[i].nanoseconds < least) least = candidates[taken = i].nanoseconds;
    Choices *choices = s->choices;
    if (!choices || count < 2) return taken;
    if (choices->random) taken = draw(&choices->random, count);
    if (choices->count == choices->forced && choices->forced_candidate < count) taken = choices->forced_candidate;
    if (choices->text) {
        text_printf(choices->text, "  %s, choice %d: %s%s%s?", executor_name(s), choices->count, question,
                    subject ? " " : "", subject ? subject : "");
        print_candidates(choices->text, candidates, count, taken);
    }
    choices->count++;
    return taken;
}

bool choose_whether(const Scheduler *s, const char *question, const char *subject, double if_not, double if_so) {
    return choose_candidate(s, question, subject, (Candidate[]){{"no", 0, if_not}, {"yes", 0, if_so}}, 2);
}

Scheduler begin_trial(const Scheduler *s) {
    Scheduler trial = *s;
    trial.arena = arena_create(s->arena);
    trial.choices = NULL;
    return trial;
}

double end_trial(Scheduler *trial, double estimate) {
    arena_release(trial->arena);
    return estimate;
}
