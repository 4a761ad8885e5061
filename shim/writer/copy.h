// A trace whose folder cannot be mapped. It is mapped from a live file on a local disk, which survives a kill, and the
// file in the folder is a copy. A reader on this host takes the live file. If the process dies, that reader or the next
// traced process makes the copy whole. A host with no such disk has only memory, and so only the copy.
#pragma once

#include "shim/format/process.h"
#include "shim/writer/growing_file.h"

namespace cudatrace::shim {

// `destination` is the file in the folder.
void begin_copy(const GrowingFile& destination);
// Empty when there is none.
std::string_view live_file_path();

// Memory for the trace's next bytes, or null. One thread at a time. With the first it locks the live file.
char* add_copied_bytes(uint64_t offset, uint64_t size, bool& took_lock);

// Brings the copy up to date, unless it is younger than `age`. False when it cannot be written, with errno.
bool update_copy(format::Status& status, format::Time time, uint64_t age);
// The same for a thread that does so regularly: an idle process writes only its heartbeat.
bool update_copy_regularly(format::Status& status);

void delete_live_file();

// Makes whole the copies that killed processes of this user have left, and deletes their live files.
void finish_abandoned_copies();

}  // namespace cudatrace::shim
