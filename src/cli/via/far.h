// The far end of --via. It takes a command line from the link, runs it in a child, and sends back what that writes.
// When the link breaks or falls silent, the command is ended as by SIGTERM; a program that `run` started runs on.
#pragma once

/** Does nothing unless the command line asks for the far end. Then it returns only in the child, with a new line. */
void via_serve_if_asked(int *argc, char ***argv);
