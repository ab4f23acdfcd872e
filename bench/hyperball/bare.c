// The limit of a HyperANF round: all cores merge 256-register counters along a
// random graph, in anonymous huge pages, with no change tracking and no
// estimates. Takes the number of nodes, and prints the seconds of one round.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { REGISTERS = 256, DEGREE = 16, AHEAD = 16, HUGE_PAGE = 2 << 20 };

typedef struct {
  uint8_t registers[REGISTERS];
} counter;

static void *touched(size_t size) {
  void *memory;
  if (posix_memalign(&memory, HUGE_PAGE, size) != 0) abort();
  madvise(memory, size, MADV_HUGEPAGE);
  return memset(memory, 1, size);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  size_t nodes = strtoul(argv[1], NULL, 10);
  counter *current = touched(nodes * sizeof(counter));
  counter *next = touched(nodes * sizeof(counter));
  uint32_t *neighbours = touched((nodes * DEGREE + AHEAD) * sizeof(uint32_t));
  for (size_t i = 0; i < nodes * DEGREE + AHEAD; i++) neighbours[i] = random() % nodes;

  double start = omp_get_wtime();
#pragma omp parallel for schedule(dynamic, 1024)
  for (size_t v = 0; v < nodes; v++) {
    counter sum = current[v];
    for (size_t i = v * DEGREE; i < (v + 1) * DEGREE; i++) {
      const uint8_t *later = current[neighbours[i + AHEAD]].registers;
      const uint8_t *other = current[neighbours[i]].registers;
      for (int r = 0; r < REGISTERS; r += 64) __builtin_prefetch(later + r);
      for (int r = 0; r < REGISTERS; r++)
        sum.registers[r] = sum.registers[r] > other[r] ? sum.registers[r] : other[r];
    }
    next[v] = sum;
  }
  printf("%f\n", omp_get_wtime() - start);
  // Reading the result keeps the compiler from dropping the loop.
  return next[random() % nodes].registers[0] != 1;
}
