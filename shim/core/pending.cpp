#include "shim/core/pending.h"

#include <algorithm>

namespace cudatrace::shim {
namespace {

bool is_drivers(const format::PendingCall& call) { return kFunctions[call.function].api == format::Api::driver; }

void forget_abandoned_calls(Thread& thread, const Registers& registers) {
  if (thread.outer.registers == nullptr || thread.outer.encloses(registers)) return;
  thread.outer = {};
  thread.record->outer = {};
  thread.record->enclosing = {};
}

}  // namespace

Pending::Pending(Thread& thread, const format::PendingCall& call, const Registers& registers)
    : thread_(thread),
      registers_(registers),
      slot_(is_drivers(call) ? thread.record->driver : thread.record->outer),
      arguments_(thread.arguments) {
  forget_abandoned_calls(thread, registers);
  before_ = slot_;
  outer_before_ = thread.outer;
  if (!is_drivers(call)) {
    ++arguments_;
    if (before_.function != 0) {
      // Past the record's depth, the calls in the middle are the ones that go unshown.
      auto& enclosing = thread.record->enclosing;
      auto* unused = std::ranges::find(enclosing, 0U, &format::PendingCall::function);
      if (unused != enclosing.end()) *(enclosing_ = unused) = before_;
      arguments_ += std::min<size_t>(unused - enclosing.begin() + 1, enclosing.size());
    }
    thread.outer = {&registers, registers.return_address};
  }
  slot_ = call;
}

void Pending::show_arguments() {
  static_assert(std::tuple_size_v<decltype(arguments_->words)> >= kMaxColumns);
  uint64_t* out = arguments_->words.data();
  uint64_t readable_page = 0;
  arguments_->flags = 0;
  for (const Column& column : columns_of(kFunctions[slot_.function])) {
    const char* word = registers_.word(column.word);
    if (column.source == Source::value) {
      *out++ = load_column(word + column.offset, column);
      continue;
    }
    const uint64_t base = *reinterpret_cast<const uint64_t*>(word);
    const uint64_t where = base + column.offset;
    if (column.source == Source::output || base == 0) {
      *out++ = base;
    } else if (thread_.window.covers(address(&registers_), where) ||
               (where >= readable_page && page_of(where + column.width - 1) == readable_page && readable_page != 0)) {
      *out++ = load_column(pointer<const char>(where), column);
    } else if (is_readable(where, column.width)) {
      readable_page = page_of(where);
      *out++ = load_column(pointer<const char>(where), column);
    } else {
      *out++ = 0;
      arguments_->flags = format::Call::kUnreadable;
    }
  }
  arguments_->start = slot_.start;
  arch::order_stores();  // The function, which vouches for the words, is seen last.
  arguments_->function = slot_.function;
}

void Pending::end() {
  arguments_->function = 0;
  slot_ = before_;
  thread_.outer = outer_before_;
  if (enclosing_ != nullptr) *enclosing_ = {};
}

}  // namespace cudatrace::shim
