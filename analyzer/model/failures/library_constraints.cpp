#include "analyzer/model/failures/library_constraints.h"

#include <algorithm>
#include <limits>

#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr int64_t kAnySize = std::numeric_limits<int64_t>::max();

// In each table `functions` lists the starts of names, and `arguments` those that the row applies to where they exist.
struct RangeRow {
  std::string_view functions;
  std::string_view arguments;
  int64_t least;
  int64_t most = kAnySize;
};
constexpr RangeRow kRanges[] = {
    {"cublas cusolver cusparse", "m n k nrhs rows cols nnz batchCount batchSize", 0},
    {"cufftPlan cufftMakePlan", "nx ny nz batch", 1},
    {"cufftPlanMany cufftMakePlanMany", "rank", 1, 3},
    {"cudnnSetTensor4dDescriptor cudnnSetFilter4dDescriptor", "n k c h w", 1},
    {"cudnnSetRNNDataDescriptor", "maxSeqLength", 1, 65535},
};

struct MultipleRow {
  std::string_view functions;
  std::string_view arguments;
  uint64_t unit;
};
constexpr MultipleRow kAlignments[] = {
    {"cufftExecC2C cufftExecR2C cufftExecC2R", "idata odata", 8},
    {"cufftExecZ2Z cufftExecD2Z cufftExecZ2D", "idata odata", 16},
};

// An argument whose value chooses between two extents.
struct Decider {
  std::string_view argument;
  uint64_t usual;  // CUBLAS_OP_N, CUBLAS_SIDE_LEFT or CUSPARSE_ORDER_COL
};
constexpr Decider kTransA{"transa", 0};
constexpr Decider kTransB{"transb", 0};
constexpr Decider kTrans{"trans", 0};
constexpr Decider kSide{"side", 0};
constexpr Decider kOrder{"order", 1};

// `routines` are LAPACK's names without their type letters. The first row that has the routine and the argument
// applies.
struct LeadingRow {
  std::string_view routines;
  std::string_view arguments;
  std::string_view extent;
  Decider decider{};
  std::string_view otherwise{};
};
constexpr LeadingRow kLeadingDimensions[] = {
    {"gemm", "lda", "m", kTransA, "k"},
    {"gemm", "ldb", "k", kTransB, "n"},
    {"geam", "lda", "m", kTransA, "n"},
    {"geam", "ldb", "m", kTransB, "n"},
    {"symm hemm trsm trmm ormqr unmqr", "lda", "m", kSide, "n"},
    {"gemm geam symm hemm trsm trmm ormqr unmqr dgmm", "ldb ldc", "m"},
    {"syrk herk syr2k her2k", "lda ldb", "n", kTrans, "k"},
    {"getrfbatched", "lda", "n"},
    {"gemv ger dgmm getrf geqrf gebrd gesvd gels orgqr ungqr", "lda", "m"},
    {"syr her symv hemv trmv trsv getrs getri potrf potrs potri syev heev sygv hegv sytrf", "lda ldb ldc", "n"},
    {"setmatrix getmatrix", "lda ldb", "rows"},
    {"creatednmat createconstdnmat", "ld", "rows", kOrder, "cols"},
};

bool is_among(const Call& call, std::string_view functions) {
  return std::ranges::any_of(split(functions, ' '), [&](auto start) { return call.name().starts_with(start); });
}

bool is_routine_among(const Call& call, std::string_view routines) {
  constexpr size_t kMostTypeLetters = 3;
  for (const std::string_view library : {"cublasXt", "cublas", "cusolverDn", "cusparse"}) {
    if (!call.name().starts_with(library)) continue;
    const std::string name = lower_case(call.name().substr(library.size()));
    return std::ranges::any_of(split(routines, ' '), [&](auto stem) { return name.find(stem) <= kMostTypeLetters; });
  }
  return false;
}

// Some functions have an array where their kin have a number of the same name.
std::optional<int64_t> number_named(const Call& call, std::string_view name) {
  const auto column = std::ranges::find(call.info->columns, name, &Column::name);
  if (column == call.info->columns.end() || column->is_output) return std::nullopt;
  if (column->form != Function::kSigned && column->form != Function::kUnsigned) return std::nullopt;
  const std::optional<uint64_t> word = call.arg(name);
  return word ? std::optional(static_cast<int64_t>(*word)) : std::nullopt;
}

std::optional<BrokenConstraint> out_of_range(const Call& call) {
  for (const RangeRow& row : kRanges) {
    if (!is_among(call, row.functions)) continue;
    for (const std::string_view argument : split(row.arguments, ' ')) {
      const int64_t value = number_named(call, argument).value_or(row.least);
      const int64_t allowed = std::clamp(value, row.least, row.most);
      if (value != allowed) return OutOfRange{argument, value, allowed};
    }
  }
  return std::nullopt;
}

std::optional<BrokenConstraint> short_leading_dimension(const Call& call, std::string_view argument) {
  const auto* row = std::ranges::find_if(kLeadingDimensions, [&](const LeadingRow& it) {
    return std::ranges::count(split(it.arguments, ' '), argument) != 0 && is_routine_among(call, it.routines);
  });
  if (row == std::end(kLeadingDimensions)) return std::nullopt;
  const bool is_usual = call.arg(row->decider.argument).value_or(row->decider.usual) == row->decider.usual;
  const std::string_view extent = is_usual ? row->extent : row->otherwise;
  const std::optional<int64_t> value = number_named(call, argument);
  const std::optional<int64_t> least = number_named(call, extent);
  if (!value || !least) return std::nullopt;
  if (*value < *least) return ShortLeadingDimension{argument, *value, extent, *least, row->decider.argument};
  // BLAS wants at least 1 even for a matrix with no rows.
  if (*value == 0 && call.info->api != Api::cusparse) return OutOfRange{argument, 0, 1};
  return std::nullopt;
}

std::optional<BrokenConstraint> not_a_multiple(const Call& call) {
  if (const auto count = call.arg("n"); count && call.returned() == result::curand::kLengthNotMultiple) {
    const bool makes_pairs = contains(call.name(), "Normal");
    if (makes_pairs && *count % 2 != 0) return NotAMultiple{"n", *count, 2, false};
  }
  for (const MultipleRow& row : kAlignments) {
    if (!is_among(call, row.functions)) continue;
    for (const std::string_view argument : split(row.arguments, ' ')) {
      const uint64_t address = call.arg(argument).value_or(0);
      if (address % row.unit != 0) return NotAMultiple{argument, address, row.unit, true};
    }
  }
  return std::nullopt;
}

std::optional<BrokenConstraint> too_many_elements(const Call& call) {
  if (call.name() != "cudnnSetTensor4dDescriptor") return std::nullopt;
  uint64_t elements = 1;
  for (const char* dimension : {"n", "c", "h", "w"})
    elements = capped_product(elements, call.arg(dimension).value_or(0));
  if (elements <= std::numeric_limits<int32_t>::max()) return std::nullopt;
  return TooManyElements{elements};
}

}  // namespace

std::optional<BrokenConstraint> broken_constraint(const Call& call) {
  if (!result::is_bad_request(call.returned())) return std::nullopt;
  if (auto broken = out_of_range(call)) return broken;
  for (const char* argument : {"lda", "ldb", "ldc", "ld"}) {
    if (auto broken = short_leading_dimension(call, argument)) return broken;
  }
  if (auto broken = not_a_multiple(call)) return broken;
  return too_many_elements(call);
}

}  // namespace cudatrace
