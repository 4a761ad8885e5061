#include "shim/core/stack.h"

#include <bit>
#include <cstdlib>

#include "shim/base/table.h"
#include "shim/core/binaries.h"
#include "shim/core/python.h"
#include "shim/core/python_exceptions.h"
#include "shim/core/stack_store.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

// Unwinding is a function of the words that it reads, and each word decides which is read next. So the walks made so
// far form a tree: a Branch is the rest of one walk, from the word at which it left an earlier one. Following it
// compares every word that the unwinder would read, which is why a cached stack cannot be a wrong one.
struct Branch {
  const Branch* parent;
  uint64_t parent_value;
  uint32_t parent_index;
  uint32_t count;
  format::Id stack;
  uint32_t reach;  // the largest offset

  [[nodiscard]] std::span<const StackWord> words() const {
    return {reinterpret_cast<const StackWord*>(this + 1), count};
  }
};

// Where a stack leaves the tree: after `depth` words, the last of them being word `index` of `branch`.
// A depth of 0 means that no branch may be added.
struct Parting {
  const Branch* branch = nullptr;
  uint32_t index = 0;
  uint64_t value = 0;
  size_t depth = 0;

  [[nodiscard]] uint64_t key() const { return (std::rotl(address(branch) + (uint64_t{index} << 48), 20) ^ value) | 1; }
};

constexpr size_t kTreeAllowance = 10 * MiB;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  Table<const Branch, 1 << 18> branches;
  size_t tree_size = 0;
  struct Range {
    std::atomic<uint64_t> begin = 0;
    std::atomic<uint64_t> end = 0;
  };
  std::array<Range, 2> hidden;
  std::atomic<uint64_t> exit_size = 0;
} stacks;

// The first word of every walk is the return address, so a root branch is keyed by that. Its key has the unload
// generation where others have an index, so an unload retires the whole tree. `reaches` says whether a word of the
// stack may be read.
template <class Reaches>
format::Id find_cached(const StackWindow& window, const Registers& registers, Parting& parting, Reaches reaches) {
  const uint64_t base = address(&registers);
  parting = {nullptr, unload_generation(), registers.return_address, 1};
  while (const Branch* branch = stacks.branches.find(parting.key())) {
    const auto word = [base](const StackWord& read) {
      return arch::without_signature(*pointer<const uint64_t>(base + read.offset)) -
             (base & static_cast<uint64_t>(int64_t{read.relative_mask}));
    };
    const std::span<const StackWord> words = branch->words();
    // Unlike its twin for ranges, std::find_if is unrolled.
    const auto other =
        window.covers(base, base + branch->reach)
            ? std::find_if(words.begin(), words.end(), [&](const StackWord& it) { return word(it) != it.value; })
            : std::ranges::find_if(
                  words, [&](const StackWord& it) { return !reaches(base + it.offset) || word(it) != it.value; });
    const bool is_child = branch->parent == parting.branch && branch->parent_index == parting.index &&
                          branch->parent_value == parting.value;
    if (is_child && other == words.end()) [[likely]]
      return branch->stack;
    if (!is_child || !window.covers(base, base + other->offset)) {
      parting.depth = 0;
      break;
    }
    const auto index = static_cast<uint32_t>(other - words.begin());
    parting = {branch, index, word(*other), parting.depth + index + 1};
  }
  return 0;
}

void add_branch(const Parting& parting, const Unwound& unwound, format::Id stack) {
  if (!unwound.repeatable || parting.depth == 0 || parting.depth > unwound.word_count) return;
  const auto rest = std::span(unwound.words).first(unwound.word_count).subspan(parting.depth);
  const size_t size = sizeof(Branch) + rest.size_bytes();
  const Lock lock(stacks.mutex);
  if (stacks.tree_size + size > kTreeAllowance || stacks.branches.find(parting.key()) != nullptr) return;
  void* memory = allocate(size);
  if (memory == nullptr) return;
  stacks.tree_size += size;
  auto* branch =
      new (memory) Branch{parting.branch, parting.value, parting.index, static_cast<uint32_t>(rest.size()), stack, 0};
  for (const StackWord& read : rest) branch->reach = std::max(branch->reach, read.offset);
  copy_bytes(branch + 1, rest.data(), rest.size_bytes());
  stacks.branches.put(parting.key(), branch);
}

bool is_in_exit(uint64_t return_address) {
  const uint64_t start = address(&exit);
  if (stacks.exit_size == 0) stacks.exit_size = std::max<uint64_t>(loaded_at(start).find("exit").size, 1);
  return return_address - start - 1 < stacks.exit_size;
}

Words<Unwound::kMostFrames> located(std::span<const uint64_t> return_addresses) {
  const LoadedElf shim = loaded_at(address(&stacks));
  Words<Unwound::kMostFrames> frames;
  for (const uint64_t return_address : return_addresses) {
    const bool is_hidden = std::ranges::any_of(
        stacks.hidden, [&](const auto& it) { return return_address >= it.begin && return_address < it.end; });
    if (!shim.contains(return_address) && !is_hidden) frames.push(locate(return_address));
  }
  return frames;
}

[[gnu::noinline]] format::Id walk_stack(Thread& thread, const Registers& registers, const Parting& parting,
                                        bool for_failure) {
  if (!for_failure && !has_room_for_stacks()) {
    count_dropped(format::Dropped::stacks);
    return 0;
  }
  refresh_binaries();
  find_python();
  watch_python_exceptions();
  Unwound& unwound = thread.unwound;
  unwind(registers, thread.window, unwound, is_in_python_interpreter);
  const Words<Unwound::kMostFrames> frames = located(unwound.frames.view());
  format::Stack stack{.flags = unwound.truncated ? format::Stack::kTruncated : 0U};
  if (std::ranges::any_of(unwound.frames.view(), is_in_exit)) stack.flags |= format::Stack::kInExit;
  const StoredStack stored = store_stack(stack, frames.view(), for_failure);
  if (stored.is_lasting) add_branch(parting, unwound, stored.id);
  return stored.id;
}

}  // namespace

format::Id cached_stack(const Thread& thread, const Registers& registers) {
  Parting parting;
  const auto covers = [&](uint64_t where) { return thread.window.covers(address(&registers), where); };
  const format::Id native = find_cached(thread.window, registers, parting, covers);
  return native != 0 ? cached_python_stack(native) : 0;
}

format::Id record_stack(Thread& thread, const Registers& registers, bool for_failure) {
  Parting parting;
  format::Id native = find_cached(thread.window, registers, parting,
                                  [&](uint64_t where) { return thread.window.reaches(address(&registers), where); });
  if (native == 0) native = walk_stack(thread, registers, parting, for_failure);
  return native != 0 ? add_python_frames(native, for_failure) : 0;
}

void save_stack(Thread& thread, const Registers& registers, SavedStack& saved) {
  unwind(registers, thread.window, thread.unwound, is_in_python_interpreter);
  saved.return_addresses = thread.unwound.frames;
  save_python_frames(saved.python);
}

format::Id restore_stack(const SavedStack& saved) {
  return restore_python_frames(store_stack({}, located(saved.return_addresses.view()).view(), false).id, saved.python);
}

[[gnu::noinline]] format::Id record_stack_here(Thread& thread) {
  format::Id stack = 0;
  arch::with_own_registers([&](const Registers& own) { stack = record_stack(thread, own, true); });
  return stack;
}

void record_interrupted_stack(const ucontext_t& interrupted, format::Id& stack) {
  refresh_binaries();
  find_python();
  Words<Unwound::kMostFrames> frames;
  unwind_interrupted(interrupted, frames, is_in_python_interpreter);
  format::Stack native{.flags = frames.full() ? format::Stack::kTruncated : 0U};
  if (std::ranges::any_of(frames.view(), is_in_exit)) native.flags |= format::Stack::kInExit;
  shared(stack) = store_stack(native, located(frames.view()).view(), true).id;
  if (stack != 0) stack = add_python_frames(stack, true);
}

void hide_from_stacks(const LoadedElf& library, Hidden which) {
  stacks.hidden[static_cast<size_t>(which)].begin = library.begin();
  stacks.hidden[static_cast<size_t>(which)].end = library.end();
}

}  // namespace cudatrace::shim
