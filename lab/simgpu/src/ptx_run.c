/* Interprets a kernel, one thread after another. */
#include "ptx.h"

#include <string.h>

/* Ends a kernel that never would, as a display driver's watchdog does. */
#define WATCHDOG_STEPS 10000000

static uint64_t value_of(const struct operand *operand, const uint64_t *registers)
{
    return (operand->has_register ? registers[operand->register_index] : 0) + operand->number;
}

/* An operand as the instruction's type sees it, extended to 64 bits. */
static uint64_t typed(const struct instruction *instruction, unsigned position, const uint64_t *registers)
{
    uint64_t value = value_of(&instruction->operands[position], registers);
    if (instruction->bits != 32) return value;
    return instruction->is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
}

static uint64_t calculate(const struct instruction *instruction, const uint64_t *registers)
{
    uint64_t a = typed(instruction, 1, registers), b = typed(instruction, 2, registers);
    bool less = instruction->is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (instruction->opcode) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case MULTIPLY_ADD: return a * b + typed(instruction, 3, registers);
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case EQUAL: return a == b;
    case UNEQUAL: return a != b;
    case LESS: return less;
    case LESS_OR_EQUAL: return less || a == b;
    case GREATER: return !less && a != b;
    case GREATER_OR_EQUAL: return !less;
    default: return a; /* MOVE */
    }
}

static CUresult locate(const struct launch *launch, uint64_t address, size_t size, void **memory)
{
    *memory = device_memory(launch->context, address, size);
    if (!*memory) return CUDA_ERROR_ILLEGAL_ADDRESS;
    return address % size ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_SUCCESS;
}

/* Copies of fewer than eight bytes rely on a little-endian host, as CUDA itself does. */
static CUresult run_thread(struct launch *launch, uint64_t *registers)
{
    for (unsigned next = 0; next < launch->kernel->instruction_count;) {
        const struct instruction *instruction = &launch->kernel->instructions[next++];
        const struct operand *operands = instruction->operands;
        if (++launch->steps > WATCHDOG_STEPS) return CUDA_ERROR_LAUNCH_TIMEOUT;
        if (value_of(&instruction->guard, registers) == instruction->skip_when) continue;

        size_t size = instruction->bits / 8;
        uint64_t result = 0;
        void *memory;
        switch (instruction->opcode) {
        case RETURN:
            return CUDA_SUCCESS;
        case BRANCH:
            next = operands[0].number;
            continue;
        case STORE:
            TRY(locate(launch, value_of(&operands[0], registers), size, &memory));
            result = value_of(&operands[1], registers) ^ launch->corrupt;
            memcpy(memory, &result, size);
            continue;
        case LOAD:
            TRY(locate(launch, value_of(&operands[1], registers), size, &memory));
            memcpy(&result, memory, size);
            break;
        case LOAD_PARAMETER:
            memcpy(&result, launch->parameters[operands[1].number], size);
            break;
        default:
            result = calculate(instruction, registers);
        }
        registers[operands[0].register_index] = instruction->result_bits == 32 ? (uint32_t)result : result;
    }
    return CUDA_SUCCESS;
}

/* Steps x, then y, then z. False once it has wrapped round to the start. */
static bool next_position(uint64_t position[AXES], const unsigned size[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        if (++position[axis] < size[axis]) return true;
        position[axis] = 0;
    }
    return false;
}

CUresult run_ptx(struct launch *launch)
{
    if (!launch->kernel->instruction_count) return CUDA_SUCCESS;
    uint64_t registers[MAX_REGISTERS] = {0};
    for (int axis = 0; axis < AXES; axis++) {
        registers[NTID + axis] = launch->block[axis];
        registers[NCTAID + axis] = launch->grid[axis];
    }
    /* A thread starts with its predecessor's leftovers: PTX leaves registers undefined until they are written. */
    do TRY(run_thread(launch, registers));
    while (next_position(&registers[TID], launch->block) || next_position(&registers[CTAID], launch->grid));
    return CUDA_SUCCESS;
}
