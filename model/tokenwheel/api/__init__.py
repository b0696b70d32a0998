"""The public functions. They check their arguments, and the layers below do the work.

Each imports what it needs when it is called: measuring other systems' text never loads torch.
"""
