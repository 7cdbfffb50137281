#include "jit/schedule/launch.h"

void print_origin(Text *text, const Origin *origin) {
    if (origin->name) text_printf(text, "%s = ", origin->name);
    text_put(text, origin->op);
}

void print_origins(Text *text, const Launch *launch, int most) {
    int count = launch->origins.count;
    if (!count) text_put(text, "a copy");
    for (int i = 0; i < count && i < most; i++) {
        if (i) text_put(text, ", ");
        print_origin(text, launch->origins.items[i]);
    }
    if (count > most) text_printf(text, " and %d more", count - most);
}
