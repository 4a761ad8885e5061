// Finds passwords and tokens in text.
#pragma once

#include <string_view>
#include <vector>

namespace cudatrace {

// Each result is a view into the text that was searched.
using Secrets = std::vector<std::string_view>;

// Whether the value of an option or a variable of this name is a secret, as that of --hf-token is.
bool names_secret(std::string_view name);

// What is a secret wherever it stands: the credentials in a URL, tokens of a well-known shape, and a peer's address.
Secrets secrets_by_shape(std::string_view text);

// What an option's or a variable's name marks as one. `word` may itself be a command line, a URL or JSON.
Secrets secrets_by_name(std::string_view previous_word, std::string_view word);

}  // namespace cudatrace
