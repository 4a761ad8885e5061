// What one of another process's descriptors is open on, as far as that decides how a read or write of it waits.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>

namespace cudatrace {

struct OpenFile {
  enum class Kind { other, regular, pipe, terminal, stream_socket, message_socket, memory_device, kernel_object };

  Kind kind = Kind::other;
  bool is_blocking = true;
  uint64_t least_read = 1;  // a read waits for so many bytes: SO_RCVLOWAT, or a terminal's VMIN
  // Zero for none, and nothing where the kernel does not show it.
  std::optional<std::chrono::nanoseconds> read_timeout = std::chrono::nanoseconds(0);

  [[nodiscard]] bool is_socket() const { return kind == Kind::stream_socket || kind == Kind::message_socket; }
};

OpenFile open_file(pid_t thread, uint64_t descriptor);

}  // namespace cudatrace
