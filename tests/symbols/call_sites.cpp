// Each function passes on the line of its call, so the tests hold no line numbers.
using Probe = void (*)(int inner_line, int outer_line);

namespace solver {

[[gnu::always_inline]] inline void relax(Probe probe, int outer_line) { probe(__LINE__, outer_line); }

}  // namespace solver

static void hidden_step(Probe probe);

extern "C" void exported_step(Probe probe) { hidden_step(probe); }

[[gnu::noinline]] static void hidden_step(Probe probe) { solver::relax(probe, __LINE__); }
