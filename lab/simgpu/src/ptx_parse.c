#include "ptx.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEED(condition) do { if (!(condition)) return false; } while (0)
enum { PREDICATE_BITS = 1 };

/* Types are the letters allowed before 32 or 64. Operands are: d result, w result twice as wide, p predicate result,
 * v value, a [address], k [kernel parameter], l label. */
static const struct form { const char *name; enum opcode opcode; const char *types, *operands; } forms[] = {
    {"ld.param", LOAD_PARAMETER, "usb", "dk"},
    {"ld.global", LOAD, "usb", "da"},
    {"st.global", STORE, "usb", "av"},
    {"mov", MOVE, "usb", "dv"},
    {"cvta.to.global", MOVE, "u", "dv"},
    {"add", ADD, "us", "dvv"},
    {"sub", SUBTRACT, "us", "dvv"},
    {"mul.lo", MULTIPLY, "us", "dvv"},
    {"mul.wide", MULTIPLY, "us", "wvv"},
    {"mad.lo", MULTIPLY_ADD, "us", "dvvv"},
    {"and", AND, "b", "dvv"},
    {"or", OR, "b", "dvv"},
    {"xor", XOR, "b", "dvv"},
    {"setp.eq", EQUAL, "usb", "pvv"},
    {"setp.ne", UNEQUAL, "usb", "pvv"},
    {"setp.lt", LESS, "us", "pvv"},
    {"setp.le", LESS_OR_EQUAL, "us", "pvv"},
    {"setp.gt", GREATER, "us", "pvv"},
    {"setp.ge", GREATER_OR_EQUAL, "us", "pvv"},
    {"bra", BRANCH, "", "l"},
    {"ret", RETURN, "", ""},
};

/* A symbol's value is its width in bits, or for a label the instruction that it marks. */
struct symbols {
    unsigned count;
    struct { char name[NAME_SIZE]; unsigned value; } entries[MAX_REGISTERS];
};

struct parser {
    const char *rest;
    char token[NAME_SIZE]; /* empty at the end of the text */
    CUfunction kernel;
    struct symbols parameters, registers, labels;
    char branch_targets[MAX_INSTRUCTIONS][NAME_SIZE];
};

static int find_symbol(const struct symbols *symbols, const char *name)
{
    for (unsigned i = 0; i < symbols->count; i++)
        if (!strcmp(symbols->entries[i].name, name)) return i;
    return -1;
}

static bool define(struct symbols *symbols, const char *name, unsigned value)
{
    NEED(symbols->count < LENGTH(symbols->entries) && strlen(name) < NAME_SIZE && find_symbol(symbols, name) < 0);
    strcpy(symbols->entries[symbols->count].name, name);
    symbols->entries[symbols->count++].value = value;
    return true;
}

static const char *skip_blanks(const char *text)
{
    for (;;) {
        if (isspace((unsigned char)*text)) text++;
        else if (!strncmp(text, "//", 2)) text += strcspn(text, "\n");
        else if (!strncmp(text, "/*", 2) && strstr(text + 2, "*/")) text = strstr(text + 2, "*/") + 2;
        else return text;
    }
}

static void advance(struct parser *parser)
{
    const char *start = skip_blanks(parser->rest), *end = start;
    while (*end && (isalnum((unsigned char)*end) || strchr("_$%.", *end))) end++;
    if (end == start && *end) end++;
    parser->rest = end;
    /* No rule takes "?", so a word that is too long is an error. */
    if (end - start >= NAME_SIZE) strcpy(parser->token, "?");
    else snprintf(parser->token, NAME_SIZE, "%.*s", (int)(end - start), start);
}

static bool take(struct parser *parser, const char *token)
{
    NEED(!strcmp(parser->token, token));
    advance(parser);
    return true;
}

static bool take_name(struct parser *parser, char name[NAME_SIZE])
{
    char first = parser->token[0];
    NEED(isalpha((unsigned char)first) || first == '_' || first == '$' || first == '%');
    strcpy(name, parser->token);
    advance(parser);
    return true;
}

static bool take_number(struct parser *parser, uint64_t *number)
{
    bool negative = take(parser, "-");
    char *end;
    NEED(isdigit((unsigned char)parser->token[0]));
    *number = strtoull(parser->token, &end, 0);
    NEED(!*end);
    if (negative) *number = -*number;
    advance(parser);
    return true;
}

/* The width of a type such as ".u32", or 0 if it is not one of those allowed. */
static unsigned type_bits(const char *type, const char *letters)
{
    if (type[0] != '.' || !type[1] || !strchr(letters, type[1])) return 0;
    return !strcmp(type + 2, "32") ? 32 : !strcmp(type + 2, "64") ? 64 : 0;
}

static bool take_register(struct parser *parser, unsigned bits, struct operand *operand)
{
    int index = find_symbol(&parser->registers, parser->token);
    NEED(index >= 0 && parser->registers.entries[index].value == bits);
    *operand = (struct operand){.has_register = true, .register_index = index};
    advance(parser);
    return true;
}

static bool take_result(struct parser *parser, unsigned bits, struct instruction *instruction)
{
    instruction->result_bits = bits;
    NEED(take_register(parser, bits, &instruction->operands[0]));
    return instruction->operands[0].register_index >= SPECIAL_REGISTERS;
}

static bool take_operand(struct parser *parser, char shape, struct instruction *instruction, struct operand *operand)
{
    switch (shape) {
    case 'd': return take_result(parser, instruction->bits, instruction);
    case 'w': return take_result(parser, 2 * instruction->bits, instruction);
    case 'p': return take_result(parser, PREDICATE_BITS, instruction);
    case 'v':
        if (!take_register(parser, instruction->bits, operand)) return take_number(parser, &operand->number);
        return operand->register_index >= SPECIAL_REGISTERS || instruction->opcode == MOVE;
    case 'a':
        NEED(take(parser, "[") && take_register(parser, 64, operand));
        if (take(parser, "+")) NEED(take_number(parser, &operand->number));
        return take(parser, "]");
    case 'k': {
        char name[NAME_SIZE];
        NEED(take(parser, "[") && take_name(parser, name) && take(parser, "]"));
        int index = find_symbol(&parser->parameters, name);
        operand->number = index;
        return index >= 0 && parser->parameters.entries[index].value == instruction->bits;
    }
    default: return take_name(parser, parser->branch_targets[parser->kernel->instruction_count]);
    }
}

static const struct form *find_form(const char *mnemonic, struct instruction *instruction)
{
    for (const struct form *form = forms; form < forms + LENGTH(forms); form++) {
        if (strncmp(mnemonic, form->name, strlen(form->name))) continue;
        const char *type = mnemonic + strlen(form->name);
        instruction->opcode = form->opcode;
        instruction->bits = type_bits(type, form->types);
        instruction->is_signed = instruction->bits && type[1] == 's';
        if (*form->types ? instruction->bits : !*type) return form;
    }
    return NULL;
}

static bool parse_statement(struct parser *parser)
{
    CUfunction kernel = parser->kernel;
    struct instruction instruction = {.skip_when = true};
    char word[NAME_SIZE];
    if (take(parser, "@")) {
        instruction.skip_when = take(parser, "!");
        NEED(take_register(parser, PREDICATE_BITS, &instruction.guard));
    }
    NEED(take_name(parser, word));
    if (!instruction.guard.has_register && take(parser, ":"))
        return define(&parser->labels, word, kernel->instruction_count);

    const struct form *form = find_form(word, &instruction);
    NEED(form && kernel->instruction_count < MAX_INSTRUCTIONS);
    for (unsigned i = 0; form->operands[i]; i++) {
        if (i) NEED(take(parser, ","));
        NEED(take_operand(parser, form->operands[i], &instruction, &instruction.operands[i]));
    }
    kernel->instructions[kernel->instruction_count++] = instruction;
    return take(parser, ";");
}

/* After ".reg": a type, then names, where %r<3> stands for %r0, %r1 and %r2. */
static bool parse_registers(struct parser *parser)
{
    unsigned bits = strcmp(parser->token, ".pred") ? type_bits(parser->token, "usb") : PREDICATE_BITS;
    NEED(bits);
    advance(parser);
    do {
        char name[NAME_SIZE], numbered[2 * NAME_SIZE];
        uint64_t count = 0;
        NEED(take_name(parser, name));
        if (take(parser, "<")) NEED(take_number(parser, &count) && take(parser, ">"));
        else NEED(define(&parser->registers, name, bits));
        for (unsigned i = 0; i < count; i++) {
            snprintf(numbered, sizeof numbered, "%s%u", name, i);
            NEED(define(&parser->registers, numbered, bits));
        }
    } while (take(parser, ","));
    return take(parser, ";");
}

static bool parse_parameters(struct parser *parser)
{
    NEED(take(parser, "("));
    if (take(parser, ")")) return true;
    do {
        char name[NAME_SIZE];
        NEED(take(parser, ".param"));
        unsigned bits = type_bits(parser->token, "usb");
        advance(parser);
        NEED(bits && take_name(parser, name) && define(&parser->parameters, name, bits));
    } while (take(parser, ","));
    return take(parser, ")");
}

static void define_special_registers(struct symbols *registers)
{
    static const char *const names[] = {"%tid", "%ntid", "%ctaid", "%nctaid"};
    for (unsigned i = 0; i < SPECIAL_REGISTERS; i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%s.%c", names[i / AXES], "xyz"[i % AXES]);
        define(registers, name, 32);
    }
}

static bool parse_kernel(struct parser *parser, CUfunction kernel)
{
    parser->kernel = kernel;
    parser->parameters.count = parser->registers.count = parser->labels.count = 0;
    define_special_registers(&parser->registers);

    take(parser, ".visible");
    NEED(take(parser, ".entry") && take_name(parser, kernel->name) && parse_parameters(parser) && take(parser, "{"));
    while (!take(parser, "}")) NEED(take(parser, ".reg") ? parse_registers(parser) : parse_statement(parser));
    kernel->parameter_count = parser->parameters.count;

    for (unsigned i = 0; i < kernel->instruction_count; i++) {
        if (kernel->instructions[i].opcode != BRANCH) continue;
        int label = find_symbol(&parser->labels, parser->branch_targets[i]);
        NEED(label >= 0);
        kernel->instructions[i].operands[0].number = parser->labels.entries[label].value;
    }
    return true;
}

bool parse_ptx(const char *text, CUmodule module)
{
    struct parser parser = {.rest = text};
    unsigned major, minor;
    char surplus;
    advance(&parser);
    NEED(take(&parser, ".version") && sscanf(parser.token, "%u.%u%c", &major, &minor, &surplus) == 2);
    advance(&parser);
    NEED(take(&parser, ".target") && sscanf(parser.token, "sm_%u%c", &module->target, &surplus) == 1);
    advance(&parser);
    NEED(take(&parser, ".address_size") && take(&parser, "64"));
    while (parser.token[0])
        NEED(module->kernel_count < MAX_KERNELS && parse_kernel(&parser, &module->kernels[module->kernel_count++]));
    return true;
}
