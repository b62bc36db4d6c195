"""The demo, the doctor, and creating and connecting projects."""
