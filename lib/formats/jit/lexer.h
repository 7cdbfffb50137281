// Splits .jit text into Python's tokens, one at a time.
//
// The lexer keeps the first error, its own or the parser's, and from then on gives only TOKEN_END. So the parser needs
// no check per token: its loops simply run out.
#pragma once

#include "lib/formats/jit/syntax.h"

// Punctuation stands for itself: '(', ',' and so on.
enum {
    TOKEN_END = 256,
    TOKEN_NEWLINE, // only outside brackets, and never for a blank line
    TOKEN_NAME,
    TOKEN_KEYWORD,
    TOKEN_LITERAL,
    TOKEN_SIGN,
    TOKEN_UPDATE, // a sign followed by '='
    TOKEN_ARROW,
};

typedef struct {
    int kind;
    const char *spelling; // within the text
    int length;
    Syntax leaf; // the position of any token, and the value of a name, a literal or a sign
} Token;

typedef struct {
    Arena *arena;
    const char *name, *next, *end;
    Position at; // of `next`
    Token token;
    int depth;
    struct {
        char bracket;
        Position at;
    } open[MAX_NESTING];
    jit_error error;
} Lexer;

// Returns with the first token read.
Lexer *lexer_create(Arena *arena, const char *name, const char *text, size_t size);
void lexer_advance(Lexer *lexer);
__attribute__((format(printf, 4, 5))) void lexer_fail(Lexer *lexer, jit_status status, Position at, const char *format,
                                                      ...);

// The length in bytes of the character at `at` if it may be part of a name, or 0.
int name_character(const char *at, const char *end);
bool is_keyword(const char *word);
int hex_digit(char c); // 16 if it is none
