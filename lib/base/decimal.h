// Floating-point numbers to and from text, with a decimal point whatever the host's locale is.
#pragma once

double decimal_value(const char *text); // as strtod

typedef struct {
    char text[32];
} DecimalText;
DecimalText decimal_text(double value, int digits); // as "%.*g", with at most 17 digits
