// Reads a loaded file's .eh_frame as far as the stack pointer, the frame pointer and the link register need it. Like
// the C++ unwinder, it trusts the tables of a file that the loader has accepted.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "shim/arch/machine.h"
#include "shim/base/guest.h"

namespace cudatrace::shim {

// How to find the caller from one instruction. The CFA is the caller's stack pointer.
struct FrameRules {
  static constexpr uint64_t kStackPointer = 31;
  static constexpr uint64_t kNoRegister = ~uint64_t{0};

  struct Saved {
    enum Kind : uint8_t { unchanged, on_stack, unknown } kind = unchanged;
    int64_t offset = 0;  // from the CFA
  };

  uint64_t cfa_register = kNoRegister;
  int64_t cfa_offset = 0;
  Saved frame_pointer;
  Saved link;
};

class TableReader {
 public:
  explicit TableReader(uint64_t start) : at_(start) {}

  [[nodiscard]] uint64_t position() const { return at_; }
  void skip(uint64_t size) { at_ += size; }

  template <class T>
  T fixed() {
    T value;
    __builtin_memcpy(&value, pointer<const void>(at_), sizeof value);
    at_ += sizeof value;
    return value;
  }

  uint64_t unsigned_leb() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = fixed<uint8_t>();
      if (shift < 64) value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
  }

  int64_t signed_leb() {
    const uint64_t start = at_;
    const uint64_t value = unsigned_leb();
    const uint64_t unused_bits = 64 - std::min<uint64_t>(7 * (at_ - start), 64);
    return static_cast<int64_t>(value << unused_bits) >> unused_bits;
  }

  // A number in the form that the low half of a DW_EH_PE encoding names.
  uint64_t encoded(uint8_t encoding) {
    const bool is_signed = (encoding & 8) != 0;
    switch (encoding & 7) {
      case 1:
        return is_signed ? signed_leb() : unsigned_leb();
      case 2:
        return is_signed ? int64_t{fixed<int16_t>()} : fixed<uint16_t>();
      case 3:
        return is_signed ? int64_t{fixed<int32_t>()} : fixed<uint32_t>();
      default:
        return fixed<uint64_t>();
    }
  }

 private:
  uint64_t at_;
};

// Runs the instructions of an FDE, after those of its CIE, up to one address.
class FrameProgram {
 public:
  // `header` is the file's .eh_frame_hdr. Nothing for code that has no entry, or one that this does not understand.
  static std::optional<FrameRules> rules_at(uint64_t header, uint64_t instruction) {
    constexpr uint32_t kUsualHeader = 0x3b031b01;  // version 1, and a sorted table of 32-bit offsets
    struct Entry {
      int32_t function;
      int32_t description;
    };
    if (header == 0 || *pointer<const uint32_t>(header) != kUsualHeader) return std::nullopt;
    const std::span entries(pointer<const Entry>(header + 12), *pointer<const uint32_t>(header + 8));
    const auto after =
        std::ranges::partition_point(entries, [&](const Entry& it) { return header + it.function <= instruction; });
    if (after == entries.begin()) return std::nullopt;
    FrameProgram program(header + after[-1].function, instruction);
    return program.run_fde(header + after[-1].description) ? std::optional(program.rules_) : std::nullopt;
  }

 private:
  using Saved = FrameRules::Saved;

  FrameProgram(uint64_t function, uint64_t instruction) : location_(function), instruction_(instruction) {}

  bool run_fde(uint64_t start) {
    TableReader fde(start);
    const uint64_t end = start + 4 + fde.fixed<uint32_t>();
    const uint64_t function = location_;
    if (!run_cie(start + 4 - fde.fixed<uint32_t>())) return false;
    initial_ = rules_;
    fde.encoded(encoding_);
    if (instruction_ - function >= fde.encoded(encoding_)) return false;
    fde.skip(fde.unsigned_leb());
    return run(fde, end);
  }

  bool run_cie(uint64_t start) {
    TableReader cie(start);
    const uint64_t end = start + 4 + cie.fixed<uint32_t>();
    cie.skip(5);  // its ID and version
    const char* letters = pointer<const char>(cie.position());
    while (cie.fixed<char>() != '\0') {
    }
    code_factor_ = cie.unsigned_leb();
    data_factor_ = cie.signed_leb();
    const uint64_t return_register = cie.unsigned_leb();
    if (*letters != 'z') return false;
    const uint64_t size = cie.unsigned_leb();
    for (TableReader data = cie; *++letters != '\0';) {
      if (*letters == 'R') encoding_ = data.fixed<uint8_t>();
      if (*letters == 'L') data.skip(1);
      if (*letters == 'P') data.encoded(data.fixed<uint8_t>());
    }
    cie.skip(size);
    return return_register == arch::kLinkRegister && run(cie, end);
  }

  bool run(TableReader& code, uint64_t end) {
    while (code.position() < end && location_ <= instruction_) {
      if (!execute(code)) return false;
    }
    return true;
  }

  void set(uint64_t number, Saved saved) {
    if (number == arch::kFramePointer) rules_.frame_pointer = saved;
    if (number == arch::kLinkRegister) rules_.link = saved;
  }
  void set_offset(uint64_t number, int64_t factored) { set(number, {Saved::on_stack, factored * data_factor_}); }
  void restore(uint64_t number) { set(number, number == arch::kFramePointer ? initial_.frame_pointer : initial_.link); }

  // The DW_CFA instructions of DWARF 5, section 6.4.2.
  bool execute(TableReader& code) {
    const auto operation = code.fixed<uint8_t>();
    const auto number = [&] { return static_cast<int64_t>(code.unsigned_leb()); };
    const unsigned low = operation & 0x3fU;
    switch (operation & 0xc0) {
      case 0x40:  // advance_loc
        location_ += low * code_factor_;
        return true;
      case 0x80:  // offset
        set_offset(low, number());
        return true;
      case 0xc0:  // restore
        restore(low);
        return true;
    }
    const bool names_register = (operation >= 0x05 && operation <= 0x09) || operation == 0x0c || operation == 0x0d ||
                                (operation >= 0x10 && operation <= 0x16 && operation != 0x13);
    const uint64_t subject = names_register ? code.unsigned_leb() : 0;
    switch (operation) {
      case 0x00:  // nop
      case 0x2d:  // AARCH64_negate_ra_state, which does not matter since every return address is stripped
        break;
      case 0x02:  // advance_loc1
        location_ += code.fixed<uint8_t>() * code_factor_;
        break;
      case 0x03:  // advance_loc2
        location_ += code.fixed<uint16_t>() * code_factor_;
        break;
      case 0x04:  // advance_loc4
        location_ += code.fixed<uint32_t>() * code_factor_;
        break;
      case 0x05:  // offset_extended
        set_offset(subject, number());
        break;
      case 0x11:  // offset_extended_sf
        set_offset(subject, code.signed_leb());
        break;
      case 0x06:  // restore_extended
        restore(subject);
        break;
      case 0x07:  // undefined
        set(subject, {Saved::unknown});
        break;
      case 0x08:  // same_value
        set(subject, {});
        break;
      case 0x09:  // register
        set(subject, {Saved::unknown});
        code.unsigned_leb();
        break;
      case 0x0a:  // remember_state
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = rules_;
        break;
      case 0x0b:  // restore_state
        if (depth_ == 0) return false;
        rules_ = remembered_[--depth_];
        break;
      case 0x0c:  // def_cfa
      case 0x12:  // def_cfa_sf
        rules_.cfa_register = subject;
        rules_.cfa_offset = operation == 0x0c ? number() : code.signed_leb() * data_factor_;
        break;
      case 0x0d:  // def_cfa_register
        rules_.cfa_register = subject;
        break;
      case 0x0e:  // def_cfa_offset
        rules_.cfa_offset = number();
        break;
      case 0x13:  // def_cfa_offset_sf
        rules_.cfa_offset = code.signed_leb() * data_factor_;
        break;
      case 0x0f:  // def_cfa_expression
        rules_.cfa_register = FrameRules::kNoRegister;
        code.skip(code.unsigned_leb());
        break;
      case 0x10:  // expression
      case 0x16:  // val_expression
        set(subject, {Saved::unknown});
        code.skip(code.unsigned_leb());
        break;
      case 0x2e:  // GNU_args_size
        code.unsigned_leb();
        break;
      default:
        return false;
    }
    return true;
  }

  uint64_t location_;
  uint64_t instruction_;
  uint64_t code_factor_ = 0;
  int64_t data_factor_ = 0;
  uint8_t encoding_ = 0;
  FrameRules rules_;
  FrameRules initial_;
  std::array<FrameRules, 4> remembered_;
  size_t depth_ = 0;
};

}  // namespace cudatrace::shim
