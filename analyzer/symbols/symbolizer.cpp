#include "analyzer/symbols/symbolizer.h"

#include <fmt/core.h>

#include <optional>

#include "analyzer/support/text.h"
#include "analyzer/symbols/debug_files.h"
#include "analyzer/symbols/roles.h"
#include "analyzer/symbols/symbol_source.h"

namespace cudatrace {
namespace {

bool is_unchanged(const ElfFile& file, const BinaryId& binary) {
  if (!binary.build_id.empty()) return file.build_id() == binary.build_id;
  return file.size() == binary.size && file.mtime_ns() == binary.mtime_ns;
}

// The folder is left out because a bundle redacts it.
std::string identity_key(const BinaryId& binary) {
  if (!binary.build_id.empty()) return binary.build_id;
  return fmt::format("{} {} {}", base_name(binary.path), binary.size, binary.mtime_ns);
}

int knowledge_in(const Stack& frames) {
  return frames.empty() ? -1 : int{!frames.back().function.empty()} + 2 * int{frames.back().line != 0};
}

int knowledge_in(const FunctionSymbol& symbol) {
  return int{symbol.has_symbol_table} + 2 * int{!symbol.mangled.empty()};
}

}  // namespace

struct Symbolizer::State {
  struct Binary {
    ResolvedBinary answers;
    ResolvedBinary seeded;
    std::map<uint64_t, Stack> placed;             // the answers with a path and roles, as last asked for
    std::optional<SymbolSource> given;            // the symbol folders alone
    std::map<std::string, SymbolSource> by_path;  // ranks may have one binary at several paths, not all of them here
  };

  explicit State(std::vector<std::string> folders) : debug_files(std::move(folders)) {}

  Binary& find(const BinaryId& id) {
    const auto [entry, fresh] = binaries.try_emplace(identity_key(id));
    if (fresh) entry->second.answers.binary = id;
    return entry->second;
  }

  SymbolSource& given_source(Binary& binary) {
    if (!binary.given) binary.given.emplace(debug_files.given(binary.answers.binary.build_id));
    return *binary.given;
  }

  static SymbolSource& local_source(Binary& binary, const BinaryId& id) {
    if (const auto known = binary.by_path.find(id.path); known != binary.by_path.end()) return known->second;
    std::vector<std::unique_ptr<ElfFile>> files;
    if (auto file = ElfFile::open(id.path); file && is_unchanged(*file, id)) files.push_back(std::move(file));
    if (auto file = DebugFiles::installed(id.build_id)) files.push_back(std::move(file));
    return binary.by_path.try_emplace(id.path, std::move(files)).first->second;
  }

  template <class Answer>
  const Answer& look_up(const BinaryId& id, uint64_t address, std::map<uint64_t, Answer> ResolvedBinary::*table,
                        Answer (SymbolSource::*read)(uint64_t)) {
    Binary& binary = find(id);
    const auto [entry, fresh] = (binary.answers.*table).try_emplace(address);
    Answer& best = entry->second;
    if (!fresh && knowledge_in(best) > 0) return best;

    const auto seeded = (binary.seeded.*table).find(address);
    best = seeded != (binary.seeded.*table).end() ? seeded->second : (local_source(binary, id).*read)(address);
    Answer given = (given_source(binary).*read)(address);
    if (knowledge_in(given) > knowledge_in(best)) best = std::move(given);
    return best;
  }

  DebugFiles debug_files;
  std::map<std::string, Binary> binaries;
};

Symbolizer::Symbolizer(std::vector<std::string> symbol_folders)
    : state_(std::make_unique<State>(std::move(symbol_folders))) {}

Symbolizer::~Symbolizer() = default;

Stack Symbolizer::resolve(const BinaryId& binary, uint64_t address, AddressKind kind) {
  const uint64_t instruction = kind == AddressKind::return_address ? address - 1 : address;
  Stack& frames = state_->find(binary).placed[instruction];
  if (!frames.empty() && frames[0].binary == binary.path && frames[0].offset == address) return frames;

  frames = state_->look_up(binary, instruction, &ResolvedBinary::frames, &SymbolSource::frames_at);
  for (Frame& frame : frames) {
    frame.binary = binary.path;
    frame.offset = address;
    frame.role = role_of(frame);
  }
  return frames;
}

FunctionSymbol Symbolizer::function_at(const BinaryId& binary, uint64_t address) {
  return state_->look_up(binary, address, &ResolvedBinary::functions, &SymbolSource::function_at);
}

void Symbolizer::seed(const std::vector<ResolvedBinary>& resolved) {
  for (const ResolvedBinary& known : resolved) {
    ResolvedBinary& seeded = state_->find(known.binary).seeded;
    seeded.frames.insert(known.frames.begin(), known.frames.end());
    seeded.functions.insert(known.functions.begin(), known.functions.end());
  }
}

std::vector<ResolvedBinary> Symbolizer::resolved() const {
  std::vector<ResolvedBinary> all;
  for (const auto& [key, binary] : state_->binaries) {
    ResolvedBinary& known = all.emplace_back(binary.answers);
    known.frames.insert(binary.seeded.frames.begin(), binary.seeded.frames.end());
    known.functions.insert(binary.seeded.functions.begin(), binary.seeded.functions.end());
  }
  return all;
}

}  // namespace cudatrace
