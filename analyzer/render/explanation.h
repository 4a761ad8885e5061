// The catalogue of causes and error codes, for reading.
#pragma once

#include <string>
#include <string_view>

namespace cudatrace {

// The query is a cause id, a number, an error's name in any case, or a message that holds a name or an error's
// text. Throws InputError, with the nearest names, when it matches nothing.
std::string explain(std::string_view query, bool colour);

std::string list_causes(bool colour);

// docs/causes.md
std::string causes_page();

}  // namespace cudatrace
