/* A small subset of PTX: 32- and 64-bit integer arithmetic, comparisons, branches and global memory. */
#pragma once
#include "cuda_internal.h"

#pragma GCC visibility push(hidden)

enum { NAME_SIZE = 64, MAX_KERNELS = 8, MAX_REGISTERS = 256, MAX_INSTRUCTIONS = 256, AXES = 3 };

/* The first registers are the special ones, each with an x, a y and a z. */
enum { TID = 0, NTID = AXES, CTAID = 2 * AXES, NCTAID = 3 * AXES, SPECIAL_REGISTERS = 4 * AXES };

enum opcode {
    LOAD_PARAMETER, LOAD, STORE, MOVE,
    ADD, SUBTRACT, MULTIPLY, MULTIPLY_ADD, AND, OR, XOR,
    EQUAL, UNEQUAL, LESS, LESS_OR_EQUAL, GREATER, GREATER_OR_EQUAL,
    BRANCH, RETURN,
};

/* Its value is the register's, if it has one, plus the number. Parameters and labels are numbers, too. */
struct operand {
    bool has_register;
    unsigned register_index;
    uint64_t number;
};

struct instruction {
    enum opcode opcode;
    unsigned bits, result_bits;
    bool is_signed;
    struct operand guard; /* the instruction is skipped when this equals skip_when */
    bool skip_when;
    struct operand operands[4];
};

struct CUfunc_st {
    char name[NAME_SIZE];
    unsigned parameter_count, instruction_count;
    struct instruction instructions[MAX_INSTRUCTIONS];
};

struct CUmod_st {
    CUmodule next;
    unsigned target; /* 50 for sm_50 */
    unsigned kernel_count;
    struct CUfunc_st kernels[MAX_KERNELS];
};

struct launch {
    CUcontext context;
    CUfunction kernel;
    unsigned grid[AXES], block[AXES];
    void **parameters;
    bool corrupt;
    uint64_t steps; /* instructions run so far, by all threads */
};

/* Fills a zeroed module. False for anything that is not PTX, or is outside the subset. */
bool parse_ptx(const char *text, CUmodule module);
CUresult run_ptx(struct launch *launch);

#pragma GCC visibility pop
