#include "lib/formats/jit/lexer.h"

#include "lib/base/decimal.h"
#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0" // comes with code that was pasted from a web page

const char *const sign_spellings[SIGN_COUNT] = {
#define OPERATOR(id, spelling, power) spelling,
    OPERATORS(OPERATOR)
#undef OPERATOR
};

jit_status vfail_in_text(jit_error *error, jit_status status, const char *name, Position at, const char *format,
                         va_list arguments) {
    char cause[sizeof error->message];
    vsnprintf(cause, sizeof cause, format, arguments);
    return fail(error, status, "%s:%d:%d: %s", name, at.line, at.column, cause);
}

void lexer_fail(Lexer *lexer, jit_status status, Position at, const char *format, ...) {
    lexer->token.kind = TOKEN_END;
    if (lexer->error.status) return;
    va_list arguments;
    va_start(arguments, format);
    vfail_in_text(&lexer->error, status, lexer->name, at, format, arguments);
    va_end(arguments);
}

#define REFUSE_TOKEN(lexer, ...) lexer_fail(lexer, JIT_ERR_FORMAT, (lexer)->token.leaf.at, __VA_ARGS__)

// ---- Characters. <ctype.h> follows the locale, so it is of no use here.

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static char lower_case(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }

int hex_digit(char c) {
    if (is_digit(c)) return c - '0';
    return lower_case(c) >= 'a' && lower_case(c) <= 'f' ? lower_case(c) - 'a' + 10 : 16;
}

// Beyond ASCII, everything is a letter but the blocks of punctuation and symbols, where curly quotes and dashes are.
int name_character(const char *at, const char *end) {
    if (at == end) return 0;
    uint32_t code;
    int length = utf8_decode(at, end, &code);
    if (code < 0x80)
        return length && (is_digit(*at) || *at == '_' || (lower_case(*at) >= 'a' && lower_case(*at) <= 'z'));
    bool is_symbol = (code < 0xC0 && code != 0xB5) || code == 0xD7 || code == 0xF7 ||
                     (code >= 0x2000 && code < 0x3040) || code == 0xFEFF;
    return is_symbol ? 0 : length;
}

bool is_keyword(const char *word) {
    static const char *const keywords[] = {"False",  "None",   "True",    "and",      "as",       "assert", "async",
                                           "await",  "break",  "class",   "continue", "def",      "del",    "elif",
                                           "else",   "except", "finally", "for",      "from",     "global", "if",
                                           "import", "in",     "is",      "lambda",   "nonlocal", "not",    "or",
                                           "pass",   "raise",  "return",  "try",      "while",    "with",   "yield"};
    for (int i = 0; i < COUNT_OF(keywords); i++)
        if (*word == *keywords[i] && !strcmp(word, keywords[i])) return true;
    return false;
}

static char peek(const Lexer *lexer, int ahead) {
    return (char)(lexer->end - lexer->next > ahead ? lexer->next[ahead] : 0);
}

static void step(Lexer *lexer) {
    char c = *lexer->next++;
    if (c == '\n' || (c == '\r' && peek(lexer, 0) != '\n'))
        lexer->at = (Position){lexer->at.line + 1, 1};
    else if ((c & 0xC0) != 0x80)
        lexer->at.column++;
}

static bool skip(Lexer *lexer, const char *word) {
    int length = 0;
    for (; word[length]; length++)
        if (peek(lexer, length) != word[length]) return false;
    while (length--) step(lexer);
    return true;
}

static bool skip_line_end(Lexer *lexer) { return skip(lexer, "\r\n") || skip(lexer, "\n") || skip(lexer, "\r"); }

static void skip_blanks(Lexer *lexer, bool and_line_ends) {
    while (lexer->next < lexer->end) {
        char c = *lexer->next;
        if (c == ' ' || c == '\t' || c == '\f' || (and_line_ends && is_line_end(c))) {
            step(lexer);
        } else if (c == '#') {
            while (lexer->next < lexer->end && !is_line_end(*lexer->next)) step(lexer);
        } else if (c == '\\' && is_line_end(peek(lexer, 1))) {
            step(lexer);
            skip_line_end(lexer);
        } else if (!skip(lexer, NO_BREAK_SPACE)) {
            return;
        }
    }
}

// ---- Tokens.

static void set_leaf(Lexer *lexer, int kind, Syntax leaf) {
    leaf.at = lexer->token.leaf.at;
    lexer->token.kind = kind;
    lexer->token.leaf = leaf;
}

static void skip_word(Lexer *lexer) {
    for (int length = name_character(lexer->next, lexer->end); length; length = name_character(lexer->next, lexer->end))
        while (length--) step(lexer);
}

static char *copy_spelling(const Lexer *lexer) {
    return arena_string(lexer->arena, lexer->token.spelling, (size_t)(lexer->next - lexer->token.spelling));
}

static void read_word(Lexer *lexer) {
    skip_word(lexer);
    const char *word = copy_spelling(lexer);
    if (!is_keyword(word))
        set_leaf(lexer, TOKEN_NAME, (Syntax){.kind = SYNTAX_NAME, .text = word});
    else if (!strcmp(word, "None"))
        set_leaf(lexer, TOKEN_LITERAL, (Syntax){.kind = SYNTAX_NONE});
    else if (!strcmp(word, "True") || !strcmp(word, "False"))
        set_leaf(lexer, TOKEN_LITERAL, (Syntax){.kind = SYNTAX_BOOL, .integer = *word == 'T'});
    else
        set_leaf(lexer, TOKEN_KEYWORD, (Syntax){.text = word});
}

// Reads digits, with single underscores between them. Returns false if there are none.
static bool read_digits(Lexer *lexer, int base, uint64_t *value, bool *overflows) {
    const char *start = lexer->next;
    for (; hex_digit(peek(lexer, 0)) < base; step(lexer)) {
        *overflows |= __builtin_mul_overflow(*value, base, value);
        *overflows |= __builtin_add_overflow(*value, hex_digit(peek(lexer, 0)), value);
        if (peek(lexer, 1) == '_' && hex_digit(peek(lexer, 2)) < base) step(lexer);
    }
    return lexer->next > start;
}

static int read_base(Lexer *lexer) {
    if (skip(lexer, "0x") || skip(lexer, "0X")) return 16;
    if (skip(lexer, "0o") || skip(lexer, "0O")) return 8;
    return skip(lexer, "0b") || skip(lexer, "0B") ? 2 : 10;
}

static void finish_float(Lexer *lexer) {
    char *digits = copy_spelling(lexer), *kept = digits;
    for (const char *c = digits; *c; c++)
        if (*c != '_') *kept++ = *c;
    *kept = '\0';
    set_leaf(lexer, TOKEN_LITERAL, (Syntax){.kind = SYNTAX_FLOAT, .number = decimal_value(digits)});
    if (isinf(lexer->token.leaf.number)) REFUSE_TOKEN(lexer, "%.40s is too large for any dtype", digits);
}

static void read_number(Lexer *lexer) {
    uint64_t value = 0;
    bool overflows = false;
    int base = read_base(lexer);
    bool is_complete = read_digits(lexer, base, &value, &overflows);
    bool has_point = base == 10 && skip(lexer, ".");
    if (has_point) is_complete |= read_digits(lexer, base, &value, &overflows);
    bool has_exponent = base == 10 && (skip(lexer, "e") || skip(lexer, "E"));
    if (has_exponent && !skip(lexer, "-")) skip(lexer, "+");
    if (has_exponent) is_complete = read_digits(lexer, base, &value, &overflows);

    if (!is_complete || name_character(lexer->next, lexer->end)) {
        skip_word(lexer);
        REFUSE_TOKEN(lexer, "'%.40s' is not a number", copy_spelling(lexer));
    } else if (has_point || has_exponent) {
        finish_float(lexer);
    } else if (overflows) {
        REFUSE_TOKEN(lexer, "%.40s does not fit in 64 bits", copy_spelling(lexer));
    } else {
        set_leaf(lexer, TOKEN_LITERAL, (Syntax){.kind = SYNTAX_INTEGER, .integer = value});
    }
}

// As in Python, a backslash before any other character stays in the string.
static char read_escape(Lexer *lexer) {
    static const char letters[] = "nrt\\'\"", meanings[] = "\n\r\t\\'\"";
    for (int i = 0; letters[i]; i++)
        if (skip(lexer, (char[]){letters[i], '\0'})) return meanings[i];
    int high = hex_digit(peek(lexer, 1)), low = hex_digit(peek(lexer, 2));
    if (peek(lexer, 0) != 'x' || high == 16 || low == 16) return '\\';
    for (int i = 0; i < 3; i++) step(lexer);
    return (char)(high << 4 | low);
}

static void read_string(Lexer *lexer) {
    char quote = peek(lexer, 0), triple[] = {quote, quote, quote, '\0'};
    bool is_long = skip(lexer, triple);
    if (!is_long) step(lexer);
    Text text = {.arena = lexer->arena};
    while (!skip(lexer, is_long ? triple : triple + 2)) {
        if (lexer->next == lexer->end || (!is_long && is_line_end(*lexer->next))) {
            REFUSE_TOKEN(lexer, "this string is never closed");
            return;
        }
        char c = *lexer->next;
        step(lexer);
        if (c == '\\' && skip_line_end(lexer)) continue;
        if (c == '\\') c = read_escape(lexer);
        text_append(&text, &c, 1);
    }
    set_leaf(lexer, TOKEN_LITERAL, (Syntax){.kind = SYNTAX_STRING, .text = text_string(&text)});
}

static void refuse_character(Lexer *lexer) {
    uint32_t code;
    int length = utf8_decode(lexer->next, lexer->end, &code);
    if (!length || !code)
        REFUSE_TOKEN(lexer, "unexpected byte 0x%02X: a .jit file is text, saved as UTF-8", (unsigned char)*lexer->next);
    else if (code < ' ')
        REFUSE_TOKEN(lexer, "unexpected control character U+%04X", code);
    else
        REFUSE_TOKEN(lexer, "unexpected character '%.*s' (U+%04X)", length, lexer->next, code);
}

static void track_brackets(Lexer *lexer, char c) {
    Position at = lexer->token.leaf.at;
    if (c == '(' || c == '[') {
        if (lexer->depth == MAX_NESTING) {
            lexer_fail(lexer, JIT_ERR_LIMIT, at, "expressions are nested past the limit of %d", MAX_NESTING);
            return;
        }
        lexer->open[lexer->depth].bracket = c;
        lexer->open[lexer->depth++].at = at;
    }
    if ((c == ')' || c == ']') && lexer->depth) lexer->depth--;
}

static void read_punctuation(Lexer *lexer) {
    char c = *lexer->next;
    for (Sign sign = 0; sign < SIGN_COUNT; sign++)
        if (c == *sign_spellings[sign] && skip(lexer, sign_spellings[sign])) {
            set_leaf(lexer, skip(lexer, "=") ? TOKEN_UPDATE : TOKEN_SIGN, (Syntax){.sign = sign});
            return;
        }
    if (!c || !strchr("()[],:;.=", c)) {
        refuse_character(lexer);
        return;
    }
    step(lexer);
    lexer->token.kind = (unsigned char)c;
    track_brackets(lexer, c);
}

static void read_token(Lexer *lexer) {
    char c = *lexer->next;
    if (is_digit(c) || (c == '.' && is_digit(peek(lexer, 1))))
        read_number(lexer);
    else if (name_character(lexer->next, lexer->end))
        read_word(lexer);
    else if (c == '"' || c == '\'')
        read_string(lexer);
    else if (skip_line_end(lexer))
        lexer->token.kind = TOKEN_NEWLINE;
    else if (skip(lexer, "->"))
        lexer->token.kind = TOKEN_ARROW;
    else if (skip(lexer, "..."))
        set_leaf(lexer, TOKEN_LITERAL, (Syntax){.kind = SYNTAX_ELLIPSIS});
    else
        read_punctuation(lexer);
}

void lexer_advance(Lexer *lexer) {
    if (lexer->error.status) return;
    skip_blanks(lexer, lexer->depth || lexer->token.kind == TOKEN_NEWLINE);
    lexer->token = (Token){.kind = TOKEN_END, .spelling = lexer->next, .leaf.at = lexer->at};
    if (lexer->next < lexer->end)
        read_token(lexer);
    else if (lexer->depth)
        lexer_fail(lexer, JIT_ERR_FORMAT, lexer->open[lexer->depth - 1].at, "the text ends before this '%c' is closed",
                   lexer->open[lexer->depth - 1].bracket);
    lexer->token.length = (int)(lexer->next - lexer->token.spelling);
}

Lexer *lexer_create(Arena *arena, const char *name, const char *text, size_t size) {
    Lexer *lexer = NEW(arena, Lexer, 1);
    *lexer = (Lexer){.arena = arena, .name = name, .next = text, .end = text + size, .token.kind = TOKEN_NEWLINE};
    skip(lexer, BYTE_ORDER_MARK);
    lexer->at = (Position){1, 1};
    if (size > MAX_TEXT_SIZE)
        lexer_fail(lexer, JIT_ERR_LIMIT, lexer->at, "the text is past the limit of %d MiB", MAX_TEXT_SIZE >> 20);
    lexer_advance(lexer);
    return lexer;
}
