"""What did the user mean? The same for every server; `Rules` says what each does about it."""
