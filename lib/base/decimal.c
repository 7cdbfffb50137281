#include "lib/base/decimal.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

// uselocale affects this thread alone, and the C locale is a static object, so making it cannot fail.
static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }
static void leave_c_locale(locale_t outer) { freelocale(uselocale(outer)); }

double decimal_value(const char *text) {
    locale_t outer = enter_c_locale();
    double value = strtod(text, NULL);
    leave_c_locale(outer);
    return value;
}

DecimalText decimal_text(double value, int digits) {
    DecimalText decimal;
    locale_t outer = enter_c_locale();
    snprintf(decimal.text, sizeof decimal.text, "%.*g", digits, value);
    leave_c_locale(outer);
    return decimal;
}
